// A real shared worker would outlive its page and run on its own clock. So each page gets an ordinary worker that is
// told to behave as one. This runs on both sides.
() => {
  const MARK = "\u200bshared ";
  if (globalThis.document) {
    globalThis.SharedWorker = class SharedWorker extends EventTarget {
      constructor(url, options) {
        super();
        const { name = "", ...rest } = typeof options === "string" ? { name: options } : options ?? {};
        const worker = new Worker(url, { ...rest, name: MARK + name });
        const { port1, port2 } = new MessageChannel();
        worker.onerror = () => {
          const event = new Event("error");
          this.dispatchEvent(event);
          this.onerror?.(event);
        };
        worker.postMessage(null, [port2]);
        this.port = port1;
      }
    };
  } else if (name.startsWith(MARK)) {
    Object.defineProperty(globalThis, "name", { value: name.slice(MARK.length) });
    globalThis.onconnect = null;
    addEventListener("message", ({ ports }) => {
      const event = new MessageEvent("connect", { ports: [...ports], source: ports[0] });
      dispatchEvent(event);
      globalThis.onconnect?.(event);
    }, { once: true });
  }
};
