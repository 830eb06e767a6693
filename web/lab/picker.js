// The ways to choose a model: by name, from files, from the cache, or the server's own.
import { clearCache, listCache } from "weft-llm";
import { $, element, formatBytes, showError } from "./dom.js";
import { openServerModel, serverStatus } from "./server_model.js";
import { loadModel, replaceModel, session } from "./session.js";

function choose(source) {
  loadModel(source, { device: $("#device").value, kernels: $("#kernels").value, kvCache: $("#kv-cache").value });
}

function cachedRow({ name, complete, storedBytes, totalBytes }) {
  const size = complete ? formatBytes(totalBytes) : `${formatBytes(storedBytes)} of ${formatBytes(totalBytes)}`;
  const hint = element("p", { className: "hint" }, size);
  const remove = () => clearCache(name).then(showCache, (error) => showError(error.message));
  return element(
    "li",
    {},
    element("button", { type: "button", onclick: () => choose(name) }, name, hint),
    element("button", { type: "button", onclick: remove, ariaLabel: `Remove ${name}` }, "Remove"),
  );
}

async function showCache() {
  const models = await listCache().catch(() => []); // a load's notice says why there is no cache
  $("#cached").replaceChildren(...models.map(cachedRow));
  $("#cache").hidden = models.length === 0;
}

$("#load-form").onsubmit = (event) => {
  event.preventDefault();
  choose($("#source").value.trim());
};
$("#choose").onclick = () => $("#files").click();
$("#files").onchange = ({ target }) => {
  if (target.files.length > 0) choose([...target.files]);
  target.value = "";
};

for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") choose([...event.dataTransfer.files]);
  });
}

$("#server-form").onsubmit = (event) => {
  event.preventDefault();
  replaceModel(({ signal }) => openServerModel($("#key").value, signal));
};
serverStatus().then((status) => {
  $("#server-form").hidden = status === "absent";
  $("#key-label").hidden = status !== "locked";
});

session.addEventListener("change", () => {
  showCache();
  if (session.model && matchMedia("(width < 48rem)").matches) $("#picker").open = false;
});
addEventListener("focus", showCache); // another tab may have changed it
showCache();
