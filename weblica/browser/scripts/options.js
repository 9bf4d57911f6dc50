// The place, value and label of each option that can be chosen, or null if this is no <select>.
(element) => {
  const select = element.localName === "label" ? element.control : element;
  if (select?.localName !== "select") return null;
  return [...select.options].filter((option) => !option.matches(":disabled")).map(
    (option) => [option.index, option.value, option.label]);
};
