// Tells of each thing that a person does on the page, as an action, before the page itself reacts to it.
(nameOf, tell) => {
  if (globalThis.watching) return;  // a script that is added while its page commits runs there twice
  globalThis.watching = true;

  const CONTROLS = "a, button, input, textarea, select, label, summary, [onclick], [role=button], [role=link], " +
    "[role=tab], [role=option], [role=menuitem], [role=checkbox], [role=switch]";
  const NO_TEXT = /^(checkbox|radio|button|submit|reset|image|file)$/;
  const EDITING = /^(Shift\+)?(.|Space)$|(Backspace|Delete|ArrowLeft|ArrowRight|Home|End)$|^Control\+(Shift\+)?[acvxyz]$/iu;
  const BROWSERS_OWN = /^(Alt\+(Arrow(Left|Right)|Home|d|F4)|(Control|Shift)?\+?F(5|6|11|12)|Control\+(Shift\+)?([-+=0-9dfhijlnpqrtuw]|Tab))$/i;
  const DRAG_PIXELS = 12;
  const WHEEL_MS = 500;

  const inTop = window === top;
  const targetOf = (event) => event.composedPath()[0];
  const controlOf = (element) => element.closest(CONTROLS) ?? element;
  const takesText = (element) => element.isContentEditable || element.localName === "textarea" ||
    (element.localName === "input" && !NO_TEXT.test(element.type));
  const on = (kind, listener) => addEventListener(
    kind, (event) => event.isTrusted && listener(event, targetOf(event)), { capture: true, passive: true });

  // A control that appeared as the pointer moved needs a hover before its click.
  let hidden = [];
  let openers = new WeakMap();
  let hovered = null;
  on("pointerover", (event, target) => {
    const shows = (control) => control.checkVisibility({ visibilityProperty: true });
    const appeared = hidden.filter(shows);
    const opener = appeared.some((control) => control.contains(target)) ? hovered : target;
    if (opener && !opener.matches("html, body")) appeared.forEach((control) => openers.set(control, controlOf(opener)));
    hidden = [...document.querySelectorAll(CONTROLS)].filter((control) => !shows(control));
    hovered = target;
  });
  const hoverTowards = (control, depth = 0) => {
    const opener = openers.get(control);
    if (!opener?.isConnected || depth > 3) return;
    hoverTowards(opener, depth + 1);
    tell({ do: "hover", selector: nameOf(opener) });
  };

  let typing = null;  // the field, its name, and whether its text came from nothing by plain keys
  let wheel = null;
  const act = (action) => {
    [hidden, openers, typing, wheel] = [[], new WeakMap(), null, null];
    tell(action);
  };

  let pressed = null;
  on("pointerdown", (event, target) => {
    pressed = null;
    const control = controlOf(target);
    if (event.button > 1 || control.matches("select, [type=file]") || target.getRootNode().host?.localName === "weblica-list") return;
    const point = { x: event.clientX, y: event.clientY };
    const byPlace = inTop && control.matches("canvas, html, body");
    hoverTowards(control);
    act({ do: "click", button: event.button ? "middle" : "left", ...(byPlace ? point : { selector: nameOf(control) }) });
    if (inTop && !(takesText(control) && control.type !== "range")) pressed = point;
  });
  for (const kind of ["pointerup", "dragend"]) {
    on(kind, (event) => {
      const to = { x: event.clientX, y: event.clientY };
      const inside = to.x >= 0 && to.y >= 0 && to.x < innerWidth && to.y < innerHeight;
      if (pressed && inside && Math.hypot(to.x - pressed.x, to.y - pressed.y) > DRAG_PIXELS) {
        act({ do: "drag", ...pressed, to });
      }
      pressed = null;
    });
  }
  on("dblclick", (event) => act({ do: "click", count: 2, x: event.clientX, y: event.clientY }));

  on("keydown", (event, target) => {
    if (!event.key || event.isComposing || /^(Shift|Control|Alt|Meta|AltGraph|CapsLock|Dead|Process|Unidentified)$/.test(event.key)) return;
    const held = [(event.ctrlKey || event.metaKey) && "Control", event.altKey && "Alt", event.shiftKey && "Shift"];
    const key = [...held.filter(Boolean), event.key === " " ? "Space" : event.key].join("+");
    const composed = event.getModifierState("AltGraph") || (event.altKey && event.key.length === 1);
    if (BROWSERS_OWN.test(key) || (takesText(target) && (EDITING.test(key) || composed))) return;
    if (target.localName !== "select") act({ do: "press", key });
  });

  on("beforeinput", (event, field) => {
    if (takesText(field) && typing?.field !== field) {
      typing = { field, selector: nameOf(field), plain: field.value === "" && field.type !== "password", text: "" };
    }
  });
  on("input", (event, field) => {
    if (!takesText(field)) return;
    if (typing?.field !== field) typing = { field, selector: nameOf(field), plain: false };
    const text = field.value ?? field.innerText;
    typing.plain &&= event.inputType === "insertText" && event.data?.length === 1 && text === typing.text + event.data;
    typing.text = text;
    // Typing also makes the key events that some pages listen for.
    tell({ do: typing.plain && text.length <= 200 ? "type" : "fill", selector: typing.selector, text });
  });

  // The list that is drawn in the page chooses by script, so this event need not be a trusted one.
  addEventListener("input", (event) => {
    const select = targetOf(event);
    if (select.localName === "select" && select.matches(":focus")) {
      act({ do: "select", selector: nameOf(select), value: select.value });
    }
  }, true);

  const offsets = new WeakMap();
  on("wheel", (event, target) => {
    wheel = { target, x: event.clientX, y: event.clientY, at: performance.now() };
  });
  on("scroll", (event, target) => {
    const box = target === document ? document.scrollingElement : target;
    const [left, top] = offsets.get(box) ?? [0, 0];
    offsets.set(box, [box.scrollLeft, box.scrollTop]);
    if (!wheel || performance.now() - wheel.at > WHEEL_MS) return;  // keys and scripts will scroll again by themselves
    const place = inTop ? { x: wheel.x, y: wheel.y } : { selector: nameOf(wheel.target) };
    for (const [moved, ways] of [[box.scrollTop - top, ["up", "down"]], [box.scrollLeft - left, ["left", "right"]]]) {
      if (moved) tell({ do: "scroll", direction: ways[Number(moved > 0)], amount: Math.abs(moved), ...place });
    }
    typing = null;
  });
};
