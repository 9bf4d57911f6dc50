// Settings, the table of past activity, and members' comments.
on("change", "[data-switch]", (box) => {
  include("settings", box.value, box.checked);
  toast(`${box.value}: ${box.checked ? "on" : "off"}`);
});
view(() => {
  for (const box of all("[data-switch]")) box.checked = load("settings").includes(box.value);
});

const entryOf = (node) => node.closest("[data-entry]").dataset.entry;
on("click", "[data-archive]", (control) => toggle("archived", entryOf(control)));
on("click", "[data-bulk]", ({ dataset }) => {
  const ticked = all("[data-entry] :checked");
  if (!ticked.length) toast("Select some rows first.");
  for (const box of ticked) {
    box.checked = false;
    include("archived", entryOf(box), dataset.bulk === "on");
  }
});
on("click", "[data-expand]", (control) => {
  const more = control.closest("tr").nextElementSibling;
  control.ariaExpanded = more.hidden;
  more.hidden = !more.hidden;
});
on("click", "[data-edit]", (cell) => {
  const entry = entryOf(cell);
  const box = make("input", { type: "number", min: 0, required: true, value: cell.textContent, "aria-label": cell.dataset.edit });
  const onsubmit = (event) => {
    event.preventDefault();
    editor.replaceWith(cell);
    const others = load("edits").filter((edit) => edit.entry !== entry);
    const value = Number(box.value);
    save("edits", value === Number(cell.dataset.first) ? others : [...others, { entry, value }]);
    cell.focus();
  };
  const editor = make("form", { class: "w-editor", onsubmit }, box, make("button", { class: "btn btn-primary" }, "OK"));
  cell.replaceWith(editor);
  box.focus();
  box.select();
});
view(() => {
  for (const row of all("[data-entry]")) {
    const [archived, control] = [load("archived").includes(entryOf(row)), one("[data-archive]", row)];
    one(".badge", row).hidden = !archived;
    if (!control) continue;
    control.textContent = archived ? "Restore" : SITE.labels.archive;
    control.ariaLabel = `${control.textContent} ${entryOf(row)}`;
  }
  for (const cell of all("[data-edit]")) {
    cell.dataset.first ??= cell.textContent;
    cell.textContent = load("edits").find(({ entry }) => entry === entryOf(cell))?.value ?? cell.dataset.first;
    cell.ariaLabel = `Edit ${cell.dataset.edit}: ${cell.textContent}`;
  }
});

const commentOf = (node) => node.closest("[data-comment]").dataset.comment;
on("click", "[data-helpful]", (control) => toggle("helpful", commentOf(control)));
view(() => {
  const voted = load("helpful");
  for (const comment of all("[data-comment]")) {
    const [mine, votes] = [voted.includes(commentOf(comment)), one("[data-votes]", comment)];
    one("[data-helpful]", comment).ariaPressed = mine;
    votes.textContent = `${Number(votes.dataset.votes) + mine} votes`;
  }
});

const endless = one(".w-comments-endless");
if (endless) {
  const BATCH = 8;
  const waiting = all("[data-comment]", endless).slice(BATCH);
  waiting.forEach((comment) => (comment.hidden = true));
  const loadMore = () => {
    if (endless.getBoundingClientRect().bottom > innerHeight + 300) return;
    waiting.splice(0, BATCH).forEach((comment) => (comment.hidden = false));
  };
  addEventListener("scroll", loadMore, true);
  loadMore();
}
