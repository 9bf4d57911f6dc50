// What a visitor sees of a page: its navigation, widgets, longest listing, words and look.
() => {
  const seen = (element) => {
    const box = element.getBoundingClientRect();
    return box.width > 1 && box.height > 1 && box.right > 0 && element.checkVisibility({visibilityProperty: true});
  };
  const everything = [...(document.body?.querySelectorAll("*") ?? [])].slice(0, 6000).filter(seen);
  const all = (selector) => everything.filter((element) => element.matches(selector));
  const said = (element) => (element.innerText ?? "").trim().split("\n")[0].replace(/\s+/g, " ").slice(0, 80);
  const texts = (elements, most) => [...new Set(elements.map(said).filter(Boolean))].slice(0, most);
  const commonest = (pairs) => {
    const weights = new Map();
    for (const [key, weight] of pairs) if (key !== null) weights.set(key, (weights.get(key) ?? 0) + weight);
    return [...weights].sort((one, other) => other[1] - one[1])[0]?.[0] ?? null;
  };

  // The canvas turns any CSS colour, oklch too, into sRGB.
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true}), known = new Map();
  const hex = (colour) => {
    if (!known.has(colour)) {
      canvas.clearRect(0, 0, 1, 1);
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
      const [red, green, blue, alpha] = canvas.getImageData(0, 0, 1, 1).data;
      known.set(colour, alpha < 128 ? null : "#" + ((1 << 24) | (red << 16) | (green << 8) | blue).toString(16).slice(1));
    }
    return known.get(colour);
  };
  const vivid = (colour) => {
    const parts = colour?.match(/\w\w/g).map((part) => parseInt(part, 16));
    return parts && Math.max(...parts) - Math.min(...parts) > 50 ? colour : null;
  };
  const style = (element) => getComputedStyle(element);
  const ownText = (element) => [...element.childNodes].reduce((sum, node) => sum + (node.nodeType === 3 ? node.data.trim().length : 0), 0);
  const written = everything.filter(ownText);
  const byText = (read, among = written) => commonest(among.map((element) => [read(style(element)), ownText(element)]));
  const area = (element) => element.offsetWidth * element.offsetHeight || 0;

  // Links that stand in one row or one column, and are short, are navigation.
  const links = all("a[href]").filter(said), lines = new Map();
  for (const link of links.filter((link) => said(link).length <= 32 && !link.closest("footer, p, td, h1, h2, h3, h4"))) {
    const box = link.getBoundingClientRect(), top = box.top + scrollY;
    const places = [top < 220 && `top ${Math.round((top + box.height / 2) / 12)}`, box.left < innerWidth / 4 && `side ${Math.round(box.left / 8)}`];
    for (const place of places.filter(Boolean)) lines.set(place, [...(lines.get(place) ?? []), link]);
  }
  const isStacked = (line) => line.at(-1).getBoundingClientRect().top - line[0].getBoundingClientRect().top < 70 * line.length;
  const [place, menu] = [...lines].filter(([, line]) => line.length >= 3 && isStacked(line))
    .sort((one, other) => other[1].length - one[1].length)[0] ?? ["none", []];

  // The listing is the largest family of like siblings that each have a link or a heading.
  const titleOf = (item) => item.querySelector("h2, h3, h4, h5") ?? [...item.querySelectorAll("a[href]")].find(said);
  const visible = new Set(everything), inMenu = new Set(menu);
  const items = everything.filter((parent) => parent.childElementCount >= 4 && !parent.closest("nav, footer, header"))
    .map((parent) => {
      const shape = (child) => `${child.tagName} ${child.classList[0] ?? ""}`;
      const children = [...parent.children].filter((child) => visible.has(child) && titleOf(child) && !inMenu.has(titleOf(child)) && !child.matches("p"));
      const usual = commonest(children.map((child) => [shape(child), 1]));
      return children.filter((child) => shape(child) === usual);
    })
    .filter((family) => family.length >= 4)
    .sort((one, other) => other.length * Math.sqrt(area(other[0])) - one.length * Math.sqrt(area(one[0])))[0] ?? [];
  const nameOf = (item) => (titleOf(item).querySelector("[title]")?.title || said(titleOf(item))).slice(0, 80);

  const widgets = {
    search: "[type=search], [role=search], input[name=q], input[placeholder*=search i], button[aria-label*=search i], button[aria-labelledby*=search i]",
    filter: "[class*=filter i], [class*=facet i]",
    sort: "[aria-sort], select[name*=sort i], select[id*=sort i]",
    paginate: "[rel=next], [class*=paginat i], [class*=pager i]",
    form: "form textarea, form [type=email], form [type=password]",
    menu: "[aria-haspopup=menu], [aria-haspopup=true], [role=menu], [class*=dropdown i]",
    tabs: "[role=tab], .nav-tabs",
    dialog: "dialog, [role=dialog], [aria-haspopup=dialog]",
    datepicker: "[type=date], [class*=datepicker i]",
    autocomplete: "[role=combobox], input[list]",
    table: "table:has(th), [role=grid]",
  };
  const hasCart = all("a, button").some((element) => /\b(cart|basket)\b/i.test(said(element)));
  const fill = (element) => hex(style(element).backgroundColor);
  const coversPage = (element) => area(element) > 0.6 * innerWidth * innerHeight && element.offsetHeight >= 0.6 * document.body.offsetHeight;
  const backdrop = [document.documentElement, document.body ?? document.documentElement, ...everything.filter(coversPage)].findLast(fill);
  const boxes = all("button, [class*=btn i], [class*=button i], [class*=card i]");
  return {
    host: location.hostname,
    title: document.title.replace(/\s+/g, " ").trim().slice(0, 120),
    names: [document.querySelector("meta[property='og:site_name']")?.content, ...texts(all("[class*=logo i], [class*=brand i]"), 2)].filter(Boolean).map((name) => name.slice(0, 80)),
    navigation: texts(menu, 40),
    placement: place.split(" ")[0],
    widgets: [...Object.keys(widgets).filter((name) => all(widgets[name]).length), ...(hasCart ? ["cart"] : [])],
    items: [...new Set(items.map(nameOf).filter(Boolean))].slice(0, 60),
    columns: items.filter((item) => Math.abs(item.getBoundingClientRect().top - items[0].getBoundingClientRect().top) < 8).length,
    headings: texts(all("h1, h2, h3"), 20),
    links: texts(links, 60),
    targets: [...menu, ...links].map((link) => link.href).filter((url) => typeof url === "string").slice(0, 400),
    background: backdrop ? fill(backdrop) : "#ffffff",
    ink: byText((css) => (vivid(hex(css.color)) ? null : hex(css.color)), written.filter((element) => !element.closest("a, button"))) ?? "#000000",
    colour: commonest([
      ...written.map((element) => [vivid(hex(style(element).color)), 1]),
      ...everything.map((element) => [vivid(fill(element)), Math.min(area(element) / 4000, 20)]),
    ]) ?? "",
    font: (byText((css) => css.fontFamily) ?? "").slice(0, 300),
    radius: commonest(boxes.map((box) => [Math.min(Math.round(parseFloat(style(box).borderTopLeftRadius)) || 0, 24), 1])) ?? 0,
  };
}
