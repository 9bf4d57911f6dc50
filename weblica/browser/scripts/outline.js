// The tag and telling attributes of each element, but for links and fields that a visitor cannot see.
() => {
  const NAMES = ["id", "class", "name", "src", "href", "type", "data-size"];
  const elements = [];
  const walk = (root) => {
    for (const element of root.querySelectorAll("*")) {
      const unseen = element.matches("a, input, textarea, select") && !element.checkVisibility({ visibilityProperty: true });
      const given = NAMES.filter((name) => element.hasAttribute(name));
      if (!unseen) elements.push([element.localName, given.map((name) => [name, element.getAttribute(name).slice(0, 300)])]);
      if (element.shadowRoot) walk(element.shadowRoot);
    }
  };
  walk(document);
  return JSON.stringify(elements.slice(0, 5000));
};
