// Strings become text nodes, so none is ever read as HTML.
const make = (name, className, ...children) => {
  const element = Object.assign(document.createElement(name), { className });
  element.append(...children.flat().filter(Boolean));
  return element;
};
const count = (amount, thing) => `${amount.toLocaleString("en")} ${thing}${amount === 1 ? "" : "s"}`;
const tag = (text, tone = "") => make("span", `tag ${tone}`, text);

// A test of lower-case text: it has each of the words, and none that was given with a minus.
const searchFor = (query) => {
  const words = query.toLowerCase().split(/\s+/).filter((word) => word && word !== "-");
  return (text) => words.every((word) => (word[0] === "-" ? !text.includes(word.slice(1)) : text.includes(word)));
};

// A table whose rows are JSON. Only some are ever drawn, so it stays quick however many there are.
// A heading's `data-cell` gives its cells' classes, and figures are not searched. The address keeps the filter.
for (const box of document.querySelectorAll("[data-filtered]")) {
  const BATCH = 200;
  const [input, tally, body, more] = ["input", "output", "tbody", ".more"].map((part) => box.querySelector(part));
  const classes = [...box.querySelectorAll("th")].map((heading) => heading.dataset.cell ?? "");
  const rows = JSON.parse(box.querySelector("script").textContent);
  const searched = (row) => row.filter((_, column) => classes[column] !== "figure").join(" ").toLowerCase();
  let texts, matches, drawn;

  const drawMore = () => {
    for (const row of matches.slice(drawn, (drawn += BATCH))) {
      const line = body.insertRow();
      row.forEach((value, column) => {
        const textContent = classes[column] === "figure" ? value.toLocaleString("en") : value;
        Object.assign(line.insertCell(), { textContent, className: classes[column] });
      });
    }
    more.hidden = drawn >= matches.length;
    tally.value = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  };
  const redraw = () => {
    const fits = searchFor(input.value);
    matches = input.value ? rows.filter((_, number) => fits((texts ??= rows.map(searched))[number])) : rows;
    drawn = 0;
    body.replaceChildren();
    drawMore();
  };

  input.addEventListener("input", () => {
    history.replaceState(null, "", `?${new URLSearchParams({ words: input.value })}${location.hash}`);
    redraw();
  });
  more.addEventListener("click", drawMore);
  input.value = new URLSearchParams(location.search).get("words") ?? "";
  redraw();
}

// A click beside a dialog closes it. A selection of text that only ends there does not.
for (const dialog of document.querySelectorAll("dialog")) {
  const isBeside = ({ target, clientX: x, clientY: y }) => {
    const { left, right, top, bottom } = dialog.getBoundingClientRect();
    return target === dialog && (x < left || x > right || y < top || y > bottom);
  };
  let beganBeside = false;
  dialog.addEventListener("pointerdown", (event) => (beganBeside = isBeside(event)));
  dialog.addEventListener("click", (event) => beganBeside && isBeside(event) && dialog.close());
}

// A frame of a film strip, enlarged. The buttons stay in place while the frame changes, so they keep the focus.
{
  const dialog = document.querySelector("#enlarged");
  const [previous, next, close] = dialog.querySelectorAll("button");
  const [position, stage] = dialog.querySelectorAll("output, div");
  let shown;

  const enlarge = (frame) => {
    if (!frame) return;
    shown = frame;
    const frames = [...frame.parentElement.children], copy = frame.cloneNode(true);
    const needsFocus = !dialog.open || stage.contains(document.activeElement);
    Object.assign(copy.querySelector(".screen"), { tabIndex: -1, ariaLabel: "Close", onclick: () => dialog.close() });
    for (const folded of copy.querySelectorAll("details")) folded.open = true;
    stage.replaceChildren(copy);
    position.value = `Screen ${frames.indexOf(frame) + 1} of ${frames.length}`;
    previous.ariaDisabled = frame === frames[0];
    next.ariaDisabled = frame === frames.at(-1);
    if (!dialog.open) dialog.showModal();
    if (needsFocus) next.focus();
  };

  document.addEventListener("click", ({ target }) => {
    if (dialog.contains(target)) return;
    const link = target.closest("[data-screen]");
    enlarge(link ? link.closest("section").querySelectorAll(".frame")[link.dataset.screen - 1] : target.closest(".screen")?.parentElement);
  });
  document.addEventListener("keydown", (event) => {
    if (!dialog.open || event.shiftKey || event.altKey || event.ctrlKey || event.metaKey) return;
    const { previousElementSibling, nextElementSibling, parentElement: strip } = shown;
    const frames = { ArrowLeft: previousElementSibling, ArrowRight: nextElementSibling, Home: strip.firstElementChild, End: strip.lastElementChild };
    if (event.key in frames) event.preventDefault();
    enlarge(frames[event.key]);
  });
  previous.addEventListener("click", () => enlarge(shown.previousElementSibling));
  next.addEventListener("click", () => enlarge(shown.nextElementSibling));
  close.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => {
    if (dialog.open) return; // it was opened again before this event came
    stage.replaceChildren();
    shown.querySelector(".screen").focus({ preventScroll: true });
    shown.scrollIntoView({ block: "nearest" });
  });
}
