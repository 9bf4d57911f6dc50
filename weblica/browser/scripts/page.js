// The same in recording and replay, exact or not: nothing outlives the episode or answers past the proxy.
() => {
  const signal = globalThis.__weblicaSignal;
  delete globalThis.__weblicaSignal;

  if (globalThis.ServiceWorkerContainer) {
    const idle = Object.assign(new EventTarget(), {
      scope: location.origin + "/", installing: null, waiting: null, active: null,
      update: async () => idle, unregister: async () => true,
    });
    ServiceWorkerContainer.prototype.register = async () => idle;
    Object.defineProperty(ServiceWorkerContainer.prototype, "ready", { get: async () => idle, configurable: true });
  }

  // The browser holds a cookie's date against the real clock, and the page worked it out from its own.
  const cookie = Object.getOwnPropertyDescriptor(Document.prototype, "cookie");
  Object.defineProperty(Document.prototype, "cookie", {
    ...cookie,
    set(value) {
      cookie.set.call(this, String(value).replace(/;\s*expires=([^;]*)/i, (whole, date) => {
        const seconds = Math.ceil((Date.parse(date) - Date.now()) / 1000);
        if (Number.isNaN(seconds) || /;\s*max-age=/i.test(value)) return whole;
        return `; max-age=${seconds > 0 ? Math.max(seconds, 86400) : 0}`;
      }));
    },
  });

  // A parting request without `keepalive` races with the page's end, and would get out only now and then.
  let leaving = false;
  addEventListener("pagehide", (event) => (leaving ||= event.isTrusted), true);
  XMLHttpRequest.prototype.send = new Proxy(XMLHttpRequest.prototype.send, {
    apply: (send, self, values) => (leaving ? undefined : Reflect.apply(send, self, values)),
  });
  globalThis.fetch = new Proxy(fetch, {
    apply(fetch, self, values) {
      const lost = leaving && !(values[1]?.keepalive ?? values[0]?.keepalive);
      return lost ? new Promise(() => {}) : Reflect.apply(fetch, self, values);
    },
  });

  globalThis.navigation?.addEventListener("navigate", (event) => {
    if (typeof event.downloadRequest === "string") signal?.("download");
  });
};
