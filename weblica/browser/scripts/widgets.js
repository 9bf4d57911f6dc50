// The browser draws a <select>'s list and a date's picker outside the page, where no screenshot sees them.
// So the list is drawn in the page, and pickers stay shut: their fields take typed text.
() => {
  const ROW = 24;
  let open = null;  // the select, its list, and the list's rows
  let pressed = null;  // the select on which the mouse last went down

  const targetOf = (event) => event.composedPath()[0];
  const dropdown = (node) => {
    const select = node.closest?.("select");
    const native = select && !select.multiple && select.size <= 1 && !select.disabled;
    return native && getComputedStyle(select).appearance !== "base-select" ? select : null;
  };

  const close = () => {
    open?.list.remove();
    open = null;
  };

  const highlight = () => {
    for (const [row, option] of open?.rows ?? []) {
      row.style.background = option.selected ? "#1967d2" : "";
      row.style.color = option.selected ? "#fff" : option.matches(":disabled") ? "#999" : "#000";
      if (option.selected) row.scrollIntoView({ block: "nearest", container: "nearest" });
    }
  };

  const show = (select) => {
    const box = select.getBoundingClientRect();
    const list = document.createElement("weblica-list");
    const root = list.attachShadow({ mode: "open" });
    const rows = new Map();
    for (const item of select.querySelectorAll("optgroup, option")) {
      if (item.hidden || getComputedStyle(item).display === "none") continue;
      const row = root.appendChild(document.createElement("div"));
      const indent = item.parentElement.localName === "optgroup" ? 20 : 8;
      row.textContent = item.label;
      row.style.cssText = `height:${ROW}px; padding:0 12px 0 ${indent}px; white-space:pre`;
      if (item.localName === "optgroup") row.style.fontWeight = "bold";
      else rows.set(row, item), row.setAttribute("role", "option");
    }
    const wanted = root.children.length * ROW + 2;
    const below = innerHeight - box.bottom;
    const upward = wanted > below && box.top > below;
    const height = Math.min(wanted, upward ? box.top : below);
    list.popover = "manual";
    list.style.cssText = `all:initial; position:fixed; display:block; box-sizing:border-box; overflow:auto;
      top:${upward ? box.top - height : box.bottom}px; height:${height}px; min-width:${box.width}px; max-width:100vw;
      font:14px/${ROW}px sans-serif; color:#000; background:#fff; border:1px solid #767676; cursor:default`;
    (select.closest("dialog") ?? document.documentElement).append(list);  // outside a modal dialog it would be inert
    list.showPopover();
    list.style.left = `${Math.max(0, Math.min(box.left, innerWidth - list.offsetWidth))}px`;
    open = { select, list, rows };
    highlight();
  };

  const choose = (option) => {
    if (!option || option.matches(":disabled")) return;
    const { select } = open;
    close();
    if (option.selected) return;
    option.selected = true;
    for (const kind of ["input", "change"]) {
      select.dispatchEvent(new Event(kind, { bubbles: true, composed: kind === "input" }));
    }
  };

  const swallow = (event) => {
    event.preventDefault();
    event.stopImmediatePropagation();
  };

  // Runs after the page's own listeners, and only if none of them took the event over.
  const instead = (event, action) => targetOf(event).addEventListener(event.type, () => {
    if (event.defaultPrevented || event.eventPhase === Event.NONE) return;
    event.preventDefault();
    action();
  }, { once: true });

  for (const kind of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
    addEventListener(kind, (event) => {
      const select = dropdown(targetOf(event));
      if (open && event.composedPath().includes(open.list)) {
        swallow(event);
        if (kind === "click") choose(open.rows.get(targetOf(event)));
      } else if (kind === "mousedown" && event.isTrusted) {
        const wasOpen = open?.select === select;
        pressed = select;
        close();
        if (select && event.button === 0) instead(event, () => (select.focus(), wasOpen || show(select)));
      } else if (kind === "click" && select && select !== pressed) {  // by way of its label
        instead(event, () => event.isTrusted && !open && show(select));
      } else if (kind === "click" && targetOf(event).matches?.(
        "input:is([type^=date], [type=time], [type=month], [type=week], [type=color])")) {
        instead(event, () => {});
      }
    }, true);
  }

  addEventListener("keydown", (event) => {
    const select = dropdown(targetOf(event));
    if (open && ["Enter", "Escape", " "].includes(event.key)) {
      swallow(event);
      close();
    } else if (select && (["Enter", " ", "F4"].includes(event.key) || (event.altKey && event.key.startsWith("Arrow")))) {
      instead(event, () => open || show(select));
    }
  }, true);
  addEventListener("change", (event) => (event.isTrusted ? highlight() : close()), true);
  addEventListener("focusout", (event) => targetOf(event) === open?.select && close(), true);
  addEventListener("scroll", (event) => event.target === document && close(), true);

  // A mouse move waits for a frame unless another event follows it. This key is sent to be that event.
  addEventListener("keyup", (event) => event.key === "F24" && swallow(event), true);
};
