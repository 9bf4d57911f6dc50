// Lists, with their query, filters, order and pages. The address holds all of that, so Back undoes each step.
// A limit may have a currency sign, commas or a unit, as in "$1,200" or "15 kg". Anything else is NaN.
const amountIn = (text) => Number(text?.replaceAll(",", "").match(/^[^\d.-]*(-?\d*\.?\d+)\D*$/)?.[1]);

const results = one("template[data-cards]")?.previousElementSibling;
if (results) {
  const { query: QUERY, scope: SCOPE, sort: SORT, page: PAGE } = SITE.parameters;
  const cards = new Map([...one("template[data-cards]").content.children].map((card) => [card.dataset.id, card]));
  const limited = SITE.attributes[SITE.limited];
  const filterKeys = [...SITE.attributes.map(({ key }) => key), `${limited.key}_min`, `${limited.key}_max`];
  const state = () => new URLSearchParams(location.search);
  const chosen = (asked, { key, options }) => options.filter(([, token]) => asked.getAll(key).includes(token)).map(([value]) => value);

  const limitOf = (asked, end) => amountIn(asked.get(`${limited.key}_${end}`));
  const endsOf = (asked) => ["min", "max"].filter((end) => !Number.isNaN(limitOf(asked, end)));
  const orderOf = (asked) => {
    const [, key, way] = asked.get(SORT)?.match(/(.*)-(asc|desc)$/) ?? [];
    return [SITE.attributes.find((attribute) => attribute.key === key), way];
  };

  const change = (edit, toTop) => {
    const next = state();
    next.delete(PAGE);
    edit(next);
    if (`${next}` !== `${state()}`) history.pushState(null, "", next.size ? `?${next}` : location.pathname);
    draw();
    if (toTop) scrollTo(0, 0);
  };

  const matching = (asked) => {
    const limit = (end, otherwise) => (endsOf(asked).includes(end) ? limitOf(asked, end) : otherwise);
    const [least, most] = [limit("min", -Infinity), limit("max", Infinity)];
    const passes = ({ id, section, values }) => cards.has(id) && (asked.get(SCOPE) || section) === section &&
      values[limited.index] >= least && values[limited.index] <= most &&
      SITE.attributes.every((one) => !asked.has(one.key) || chosen(asked, one).includes(values[one.index]));
    const found = search(asked.get(QUERY) ?? "", SITE.records.filter(passes));
    const [by, way] = orderOf(asked);
    const rank = ({ values }) => (by.kind === "date" ? Date.parse : Number)(values[by.index]);
    return by ? found.sort((a, b) => (rank(a) - rank(b)) * (way === "asc" ? 1 : -1)) : found;
  };

  // Besides its usual values, a card shows those by which it was found, filtered or sorted.
  const cardFor = (asked, record) => {
    const card = cards.get(record.id);
    const sought = wordsOf(asked.get(QUERY) ?? "").filter((word) => !hasWord(record.name, word));
    for (const value of all("[data-extra]", card)) {
      const attribute = SITE.attributes[value.dataset.extra];
      const filters = asked.has(attribute.key) || (attribute === limited && endsOf(asked).length > 0);
      const finds = sought.some((word) => hasWord(record.values[attribute.index], word));
      value.hidden = !(filters || finds || attribute === orderOf(asked)[0]);
    }
    card.classList.toggle("w-scoped", Boolean(asked.get(SCOPE)));
    return card;
  };

  const pager = (page, pages, count) => {
    const turnTo = (number) => change((next) => next.set(PAGE, number), SITE.widgets.paginate !== "more");
    const turn = (label, number, role) => button(label, () => turnTo(number), {
      "data-go": role, disabled: number < 1 || number > pages, "aria-current": number === page && "page",
    });
    const [previous, next] = [turn("Previous", page - 1, "previous"), turn(SITE.labels.next, page + 1, "next")];
    switch (SITE.widgets.paginate) {
      case "more":
        return [note(`Showing ${Math.min(page * SITE.pageSize, count)} of ${count}`), page < pages && turn(SITE.labels.more, page + 1, "next")];
      case "arrows":
        return [previous, note(`Page ${page} of ${pages}`), next];
      case "field": {
        const box = make("input", { type: "number", min: 1, max: pages, value: page, required: true, "aria-label": "Page number" });
        const onsubmit = (event) => (event.preventDefault(), turnTo(box.value));
        return [previous, make("form", { onsubmit }, "Page", box, `of ${pages}`, make("button", { class: "btn", "data-go": "typed" }, "Go to page")), next];
      }
      default: {
        const near = (number) => number === 1 || number === pages || Math.abs(number - page) <= 2;
        const numbered = (number) => (near(number) ? turn(number, number, number) : near(number - 1) && note("…"));
        return [previous, ...Array.from({ length: pages }, (_, before) => numbered(before + 1)), next];
      }
    }
  };

  const drawControls = (asked) => {
    for (const control of all("[data-facet]")) {
      const tokens = asked.getAll(control.dataset.facet);
      if (control.localName === "select") control.value = tokens[0] ?? "";
      else control[control.localName === "input" ? "checked" : "ariaPressed"] = tokens.includes(control.value);
    }
    for (const box of all("[data-limit]")) box.value = asked.get(box.dataset.limit) ?? "";
    for (const box of all(".w-search input")) box.value = asked.get(QUERY) ?? "";
    for (const list of all(".w-search select")) list.value = asked.get(SCOPE) ?? "";
    for (const list of all("select[data-sort]")) list.value = asked.get(SORT) ?? "";
    for (const opener of all("[data-menu=sort] > button")) {
      opener.textContent = `${SITE.labels.sort}: ${SITE.orders[asked.get(SORT)] ?? SITE.orders[""]}`;
    }
    for (const turner of all("[data-turn]")) {
      turner.ariaPressed = asked.get(SORT)?.replace(/-[a-z]+$/, "") === turner.dataset.turn;
      turner.textContent = turner.ariaPressed === "true" ? SITE.orders[asked.get(SORT)] : turner.dataset.name;
    }
    const applied = [...SITE.attributes.flatMap((one) => chosen(asked, one)), ...endsOf(asked).map((end) => `${end} ${limitOf(asked, end)}`)];
    one(".w-applied")?.replaceChildren(applied.join(", "));
    one("[data-clear]").disabled = !applied.length;
  };

  const draw = () => {
    const asked = state();
    const found = matching(asked);
    const pages = Math.ceil(found.length / SITE.pageSize);
    const page = Math.max(1, Math.min(parseInt(asked.get(PAGE)) || 1, pages));
    const shown = found.slice(SITE.widgets.paginate === "more" ? 0 : (page - 1) * SITE.pageSize, page * SITE.pageSize);
    const others = one(".w-pages") && !asked.get(SCOPE) ? searchPages(asked.get(QUERY) ?? "") : [];
    one(".w-pages")?.replaceChildren(others.length && page === 1 ? hitList(others) : "");
    results.replaceChildren(...shown.map((record) => cardFor(asked, record)));
    if (!shown.length && !others.length) results.append(note("Nothing matches. Try fewer words or filters."));
    results.dataset.matches = found.map(({ id }) => id).sort().join(" ");
    results.dataset.page = page;
    const about = asked.get(QUERY) ? ` for “${asked.get(QUERY)}”` : "";
    const counted = ({ length }, noun) => `${length} ${noun}${length === 1 ? "" : "s"}`;
    one(".w-count").textContent = `${counted(found, SITE.labels.results)}${others.length ? ` and ${counted(others, "page")}` : ""}${about}`;
    redraw(one(".w-pager"), pages > 1 && pager(page, pages, found.length));
    drawControls(asked);
  };

  const applyFilters = () => {
    const unreadable = all("[data-limit]").filter(({ value }) => value.trim() && Number.isNaN(amountIn(value)));
    dialogNamed("filters")?.close();
    if (unreadable.length) toast(`“${unreadable[0].value}” is not a number, so it was left out.`);
    for (const box of unreadable) box.value = "";
    change((next) => {
      filterKeys.forEach((key) => next.delete(key));
      const active = all("select[data-facet], [data-facet]:checked, [data-facet][aria-pressed=true], [data-limit]");
      for (const { dataset, value } of active) if (value.trim()) next.append(dataset.facet ?? dataset.limit, value.trim());
    });
  };
  const sortBy = (order) => change((next) => (order ? next.set(SORT, order) : next.delete(SORT)));

  if (SITE.widgets.filter !== "drawer") on("change", "[data-facet]", applyFilters);
  on("click", "button[data-facet]", (chip) => ((chip.ariaPressed = chip.ariaPressed !== "true"), applyFilters()));
  on("click", "[data-apply]", applyFilters);
  on("keydown", "[data-limit]", (_, event) => event.key === "Enter" && (event.preventDefault(), applyFilters()));
  on("click", "[data-clear]", () => change((next) => filterKeys.forEach((key) => next.delete(key))));
  on("change", "select[data-sort]", (list) => sortBy(list.value));
  on("click", "button[data-sort]", (item) => sortBy(item.value));
  on("click", "[data-turn]", ({ dataset: { turn } }) => sortBy(`${turn}-${state().get(SORT) === `${turn}-asc` ? "desc" : "asc"}`));
  addEventListener("popstate", draw);
  draw();
}
