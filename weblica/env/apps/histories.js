// The elements that have these start tags, in which a site lists what the visitor has read.
(starts) => starts.flatMap((start) => {
  const template = Object.assign(document.createElement("template"), { innerHTML: start });
  const model = template.content.firstElementChild;
  if (!model) return [];
  const isAlike = (element) => [...model.attributes].every(({ name, value }) => element.getAttribute(name) === value);
  return [...document.getElementsByTagName(model.tagName)].filter(isAlike);
})
