// Menus and other pop-ups, dialogs and tabs.
const openPopups = () => all(".w-pop:popover-open");

// Pop-ups lie in the top layer, where nothing clips them, so they are placed by hand.
const place = (popup) => {
  const anchor = popup.parentElement.getBoundingClientRect();
  const beside = popup.closest(".w-vertical");
  if (popup.closest(".w-field")) popup.style.minWidth = `${Math.min(anchor.width, 320)}px`;
  const { offsetWidth: width, offsetHeight: height } = popup;
  const above = !beside && anchor.bottom + height > innerHeight && anchor.top > height;
  const top = beside ? anchor.top : above ? anchor.top - height : anchor.bottom;
  popup.style.top = `${Math.max(4, Math.min(top, innerHeight - height - 4))}px`;
  popup.style.left = `${Math.max(4, Math.min(beside ? anchor.right : anchor.left, innerWidth - width - 20))}px`;
};
const setOpen = (drop, open) => {
  if (!drop) return;
  const popup = one(".w-pop", drop);
  if (open) for (const other of openPopups()) if (other !== popup) setOpen(other.parentElement, false);
  if (!open && popup.contains(document.activeElement)) drop.firstElementChild.focus({ preventScroll: true });
  popup.togglePopover(open);
  drop.firstElementChild.ariaExpanded = open;
  if (open) place(popup);
};

addEventListener("scroll", () => openPopups().forEach(place), true);
addEventListener("pointerdown", (event) => {
  const outside = (popup) => !popup.parentElement.contains(event.target) && event.target.localName !== "weblica-list";
  for (const popup of openPopups().filter(outside)) setOpen(popup.parentElement, false);
});
on("click", ".w-opener", (opener) => {
  const drop = opener.parentElement;
  setOpen(drop, "hover" in drop.dataset || opener.ariaExpanded !== "true");
  one(".w-pop:popover-open input", drop)?.focus();
});
on("click", ".w-pop [role=menuitem]", (item) => setOpen(item.closest(".w-drop"), false));
for (const drop of all("[data-hover]")) {
  drop.onmouseenter = () => setOpen(drop, true);
  drop.onmouseleave = () => setOpen(drop, false);
}
on("keydown", ".w-drop", (drop, event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape" && one(":popover-open", drop)) {
    event.preventDefault();
    setOpen(drop, false);
  } else if (step && !event.target.closest(".w-calendar")) {
    event.preventDefault();
    setOpen(drop, true);
    const items = all("[role=menuitem], [role=option]", drop);
    const at = items.indexOf(event.target);
    items.at(at < 0 ? Math.min(step, 0) : (at + step) % items.length)?.focus();
  }
});

const dialogNamed = (name) => one(`[data-dialog=${name}]`);
const openDialog = (name) => {
  dialogNamed(name).showModal();
  drawViews();
};
on("click", "[data-open]", (opener) => openDialog(opener.dataset.open));
on("click", "[data-close]", (closer) => closer.closest("dialog").close());
on("click", "dialog.w-dialog", (dialog, { target, clientX: x, clientY: y }) => {
  const box = dialog.getBoundingClientRect();
  if (target === dialog && (x < box.left || x > box.right || y < box.top || y > box.bottom)) dialog.close();
});
const confirmFirst = (act) => {
  const dialog = dialogNamed("confirm");
  if (!dialog) return act();
  one("[data-yes]", dialog).onclick = () => (dialog.close(), act());
  dialog.showModal();
};

on("click", "[data-tab]", (chosen) => {
  const tabs = chosen.closest(".w-tabs");
  const shown = chosen.ariaExpanded === "true" ? null : chosen.dataset.tab;
  for (const panel of all("[data-panel]", tabs)) panel.hidden = panel.dataset.panel !== shown;
  for (const tab of all("[role=tab]", tabs)) tab.ariaSelected = tab === chosen;
  for (const tab of all(".w-fold", tabs)) tab.ariaExpanded = tab.dataset.tab === shown;
});
on("keydown", "[role=tab]", (tab, event) => {
  const side = { ArrowRight: "next", ArrowDown: "next", ArrowLeft: "previous", ArrowUp: "previous" }[event.key];
  const other = tab[`${side}ElementSibling`];
  if (!other?.matches("[role=tab]")) return;
  event.preventDefault();
  other.focus();
  other.click();
});
