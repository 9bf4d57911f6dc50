// Keeping records for later, and comparing them.
const MOST_COMPARED = 4;
const thisRecord = one("[data-record]")?.dataset.record;
const dropper = (name, { id, name: title }) => button(SITE.labels.remove, () => include(name, id, false), {
  class: "btn btn-quiet", "aria-label": `${SITE.labels.remove} ${title}`,
});

on("click", "[data-keep]", () => toggle("saved", thisRecord));
view(() => {
  const saved = load("saved");
  for (const keep of all("[data-keep]")) {
    keep.ariaPressed = saved.includes(thisRecord);
    keep.textContent = SITE.keeping[saved.includes(thisRecord) ? "done" : "verb"];
  }
  const row = (record) => make("li", {}, linkTo(record), dropper("saved", record));
  for (const box of all(".w-saved")) {
    redraw(box, saved.length ? make("ul", { class: "w-rows" }, saved.map((id) => row(records.get(id)))) : note("There is nothing here yet."));
  }
});

const comparison = (compared) => make("div", { class: "w-table" }, make("table", {},
  make("tr", {}, make("td"), compared.map((record) => make("th", { scope: "col" }, linkTo(record)))),
  SITE.attributes.map(({ name, index }) => make("tr", {},
    make("th", { scope: "row" }, name), compared.map(({ id, shown }) => make("td", { "data-compared": `${id}-${index}` }, shown[index])))),
  make("tr", {}, make("td"), compared.map((record) => make("td", {}, dropper("compare", record))))));

const picker = (ids, place) => {
  const onchange = ({ target }) => save("compare", [...new Set(ids.toSpliced(place, 1, target.value).filter(Boolean))]);
  const byName = SITE.records.toSorted((a, b) => a.name.localeCompare(b.name));
  return make("select", { "aria-label": `Column ${place + 1}`, "data-column": place, onchange, disabled: place > ids.length },
    make("option", { value: "" }, "Choose…"), byName.map(({ id, name }) => make("option", { value: id, selected: id === ids[place] }, name)));
};

on("change", "[data-compare]", (box) => {
  const full = box.checked && load("compare").length >= MOST_COMPARED;
  if (full) toast(`You can compare up to ${MOST_COMPARED}.`);
  include("compare", thisRecord, box.checked && !full);
});
view(() => {
  const ids = load("compare");
  const compared = ids.map((id) => records.get(id));
  const [page, tray] = [one(".w-compare"), one(".w-tray")];
  for (const box of all("[data-compare]")) box.checked = ids.includes(thisRecord);
  if (page) {
    page.dataset.matches = ids.toSorted().join(" ");
    const pickers = !tray && make("div", { class: "w-pickers" }, [0, 1, 2].map((place) => picker(ids, place)));
    redraw(page, pickers, ids.length ? comparison(compared) : note("Choose what to compare."));
  }
  if (tray) {
    tray.hidden = !ids.length || Boolean(page);
    redraw(tray, make("span", {}, `${ids.length} chosen`), button("Clear", () => save("compare", []), { class: "btn btn-quiet" }),
      make("a", { class: "btn btn-primary", href: SITE.urls.compare }, "Compare now"));
  }
});
