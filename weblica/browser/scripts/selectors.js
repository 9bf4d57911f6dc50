// Makes a function that names an element in Playwright's syntax, by what is least likely to change on another load.
() => {
  const ATTRIBUTES = ["data-testid", "data-test", "name", "aria-label", "placeholder", "title", "alt"];
  const MADE_UP = /\d{3}|[0-9a-f]{8}|[:«]|^_r_|^(ember|mantine-|radix-|headlessui-|mui-|react-)/i;

  const quote = (text) => `"${text.replace(/["\\]/g, "\\$&")}"`;
  const textOf = (element) => element.textContent.replace(/\s+/g, " ").trim();
  const visible = (element) => element.checkVisibility({ visibilityProperty: true });
  const parentOf = (element) => element.parentElement ?? element.getRootNode().host;

  // Playwright's CSS looks into open shadow roots too.
  const within = (scope, css) => [
    ...scope.querySelectorAll(css),
    ...[scope, ...scope.querySelectorAll("*")].flatMap((host) => (host.shadowRoot ? within(host.shadowRoot, css) : [])),
  ];

  function* traits(element) {
    const tag = CSS.escape(element.localName);
    const having = (name) => {
      const value = element.getAttribute(name);
      return value && value.length <= 80 && !/[\n\r]/.test(value) ? `[${name}=${quote(value)}]` : "";
    };
    const id = element.getAttribute("id");
    if (id && !MADE_UP.test(id)) yield { css: `#${CSS.escape(id)}` };
    for (const name of ATTRIBUTES) if (having(name)) yield { css: tag + having(name) };
    if (element.matches("[type=radio], [type=checkbox], [type=submit]") && having("value")) {
      yield { css: tag + having("name") + having("value") };
    }
    const text = element.matches("textarea, select") || element.isContentEditable ? "" : textOf(element);
    if (text && text.length <= 60) yield { css: tag, text };
    if (having("href") && !MADE_UP.test(element.getAttribute("href"))) yield { css: tag + having("href") };
    for (const name of element.classList) {
      if (!/\d|hover|focus|active|open|selected/i.test(name)) yield { css: `${tag}.${CSS.escape(name)}` };
    }
    yield { css: tag };
  }

  const ownName = (element, scope) => {
    for (const { css, text } of traits(element)) {
      const rivals = within(scope, css).filter((other) => other !== element && visible(other));
      if (!rivals.some((other) => !text || textOf(other).toLowerCase().includes(text.toLowerCase()))) {
        return text ? `${css}:has-text(${quote(text)})` : css;
      }
    }
    return null;
  };

  const nameOf = (element) => {
    const own = ownName(element, document);
    if (own) return own;
    for (let scope = parentOf(element); scope; scope = parentOf(scope)) {
      const inner = ownName(element, scope);
      if (!inner) break;
      const outer = ownName(scope, document);
      if (outer) return `${outer} ${inner}`;
    }
    const alike = [...element.parentNode.children].filter((other) => other.localName === element.localName);
    const place = `${CSS.escape(element.localName)}:nth-of-type(${alike.indexOf(element) + 1})`;
    return parentOf(element) ? `${nameOf(parentOf(element))} > ${place}` : place;
  };

  // The ending tells redaction that what is entered there is a secret.
  return (element) => nameOf(element) + (element.type === "password" ? '[type="password"]' : "");
};
