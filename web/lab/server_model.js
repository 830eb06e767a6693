// The model of the `weft serve` that served this page, with as much of the package's interface as the lab streams from.

async function request(path, key, init = {}) {
  const response = await fetch(`v1/${path}`, { ...init, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the server ended the reply early");
    const whole = (unread + value).split("\n\n");
    unread = whole.pop();
    for (const data of whole.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}

/** "open", "locked" if it wants a key, or "absent" on any other host. */
export async function serverStatus() {
  const reply = await fetch("v1/models")
    .then((response) => response.json())
    .catch(() => null);
  return reply?.data?.[0]?.owned_by === "weft"
    ? "open"
    : reply?.error?.code === "invalid_api_key"
      ? "locked"
      : "absent";
}

export async function openServerModel(key, signal) {
  const [{ id, max_model_len }] = (await (await request("models", key, { signal })).json()).data;
  const endpoint = (path) => ({
    create: async (body, { signal }) =>
      events(await request(path, key, { method: "POST", body: JSON.stringify(body), signal })),
  });
  return {
    info: { name: id, context: max_model_len, description: `on ${location.host}`, notices: [] },
    completions: endpoint("completions"),
    chat: { completions: endpoint("chat/completions") },
    dispose: async () => {},
  };
}
