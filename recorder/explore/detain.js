// While `on`, keeps the page from opening another, and notes where it wanted to go. Returns the notes so far.
// So a button's address can be weighed like a link's before the site is asked for it.
(on) => {
  const key = Symbol.for("weblica.detained");
  if (!globalThis[key]) {
    const state = { on, wanted: [] };
    Object.defineProperty(globalThis, key, { value: state });
    globalThis.navigation?.addEventListener("navigate", (event) => {
      if (!state.on || event.destination.sameDocument || !event.cancelable) return;
      if (!event.formData) state.wanted.push(event.destination.url);
      event.preventDefault();
    });
    const { open } = globalThis;
    globalThis.open = function (url, ...rest) {
      if (!state.on) return open.call(globalThis, url, ...rest);
      if (url) state.wanted.push(new URL(url, document.baseURI).href);
      return null;
    };
  }
  globalThis[key].on = on;
  return globalThis[key].wanted.splice(0);
};
