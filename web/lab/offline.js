// The service worker, which keeps the page's own files. The build puts FILES before this.
const CACHE = `weft-lab ${registration.scope}`;
const urls = FILES.map((name) => new URL(name, registration.scope).href);

addEventListener("install", (event) => {
  event.waitUntil(
    caches
      .open(CACHE)
      .then((cache) => cache.addAll(urls))
      .then(skipWaiting),
  );
});

async function dropOldFiles() {
  const cache = await caches.open(CACHE);
  for (const request of await cache.keys()) if (!urls.includes(request.url)) await cache.delete(request);
}

addEventListener("activate", (event) => event.waitUntil(dropOldFiles()));

// The network comes first, so that whatever is served at this address later takes over.
addEventListener("fetch", (event) => {
  const url = event.request.url.replace(/(index\.html)?([?#].*)?$/, "");
  if (!urls.includes(url)) return;
  event.respondWith(fetch(event.request).catch(() => caches.match(url, { cacheName: CACHE, ignoreVary: true })));
});
