import "./benchmark.js";
import "./chat.js";
import "./device.js";
import "./fidelity.js";
import "./picker.js";

const tabs = [...document.querySelectorAll("[role=tab]")];

function select(chosen) {
  for (const tab of tabs) {
    const panel = document.getElementById(tab.getAttribute("aria-controls"));
    Object.assign(tab, { ariaSelected: String(tab === chosen), tabIndex: tab === chosen ? 0 : -1 });
    panel.hidden = tab !== chosen;
    if (tab === chosen) panel.dispatchEvent(new Event("show"));
  }
}

for (const [i, tab] of tabs.entries()) {
  tab.onclick = () => select(tab);
  tab.onkeydown = ({ key }) => {
    const index = { ArrowLeft: i - 1, ArrowRight: (i + 1) % tabs.length, Home: 0, End: -1 }[key];
    if (index === undefined) return;
    select(tabs.at(index));
    tabs.at(index).focus();
  };
}
select(tabs[0]);

// Without it the page works all the same, though not offline.
if (import.meta.env.PROD) navigator.serviceWorker?.register("offline.js").catch(() => {});
