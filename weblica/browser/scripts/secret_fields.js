// Reports input to a password field as it happens, since the page may be gone before anybody could look.
() => {
  const onceMasked = new WeakSet(); // "show password" turns such a field into a plain one

  const isMasked = (field) => field.type === "password" || (getComputedStyle(field).webkitTextSecurity || "none") !== "none";
  const isSecret = (field) => isMasked(field) || onceMasked.has(field)
    || /(current|new)-password|one-time-code/.test(field.autocomplete) || /passw/i.test(`${field.name} ${field.id}`);
  const isField = (element) => element.matches?.("input, textarea") && !/checkbox|radio|submit|button/.test(element.type);

  const remember = (event) => {
    const roots = event.composedPath().filter((node) => node instanceof Document || node instanceof ShadowRoot);
    for (const root of roots) root.querySelectorAll("input[type=password]").forEach((field) => onceMasked.add(field));
  };
  const report = (event) => {
    const [field] = event.composedPath();
    if (!event.isTrusted) return;
    if (event.type === "beforeinput" && event.data && !field.matches("input, textarea") && !field.isContentEditable) {
      return __weblicaSignal(`secret:${JSON.stringify({ event: "unseen" })}`); // the field is in a closed shadow tree
    }
    if (!isField(field) || !isSecret(field)) return;
    onceMasked.add(field);
    // A page that cancels the key and sets the value itself leaves only the keydown.
    const isCharacter = event.key?.length === 1 && !event.ctrlKey && !event.metaKey;
    const text = event.type === "keydown" ? isCharacter && event.key : event.data;
    if (!text) return;
    const [before, after] = [field.value.slice(0, field.selectionStart), field.value.slice(field.selectionEnd ?? Infinity)];
    const input = { event: event.type, name: field.name, before, text, after, longest: field.maxLength };
    __weblicaSignal(`secret:${JSON.stringify(input)}`);
  };
  const listen = () => {
    for (const type of ["mousedown", "focusin"]) addEventListener(type, remember, true);
    for (const type of ["keydown", "beforeinput"]) addEventListener(type, report, true);
  };
  listen();
  new MutationObserver(listen).observe(document, { childList: true }); // document.open() drops all listeners

  const fields = (root) => [...root.querySelectorAll("*")].flatMap((element) =>
    element.shadowRoot ? fields(element.shadowRoot) : isField(element) ? [element] : []);
  globalThis.filledFields = () => fields(document)
    .filter((field) => field.value && (field.type === "password" || field.checkVisibility()))
    .map((field) => [field.name.toWellFormed(), field.value.toWellFormed(), isSecret(field), !isMasked(field)]);
};
