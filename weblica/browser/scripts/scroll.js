// What a wheel over this node would do, without the animation that a real wheel event waits for.
function (across, down, fraction) {
  const towards = (view) => [across * (fraction ? view.clientWidth : 1), down * (fraction ? view.clientHeight : 1)];
  const move = (element) => {
    const [left, top] = towards(element);
    const before = [element.scrollLeft, element.scrollTop];
    element.scrollBy({ left, top, behavior: "instant" });
    return element.scrollLeft !== before[0] || element.scrollTop !== before[1];
  };
  const scrolls = (element) => /auto|scroll/.test(getComputedStyle(element)[down ? "overflowY" : "overflowX"]);
  const locked = (page) => [page.documentElement, page.body].some(
    (element) => element && /hidden|clip/.test(getComputedStyle(element)[down ? "overflowY" : "overflowX"]));

  const start = this.nodeType === Node.ELEMENT_NODE ? this : this.parentElement ?? this.element ?? document.body;
  const [deltaX, deltaY] = towards(document.documentElement);
  const wheel = new WheelEvent("wheel", { deltaX, deltaY, bubbles: true, cancelable: true, composed: true });
  if (!start.dispatchEvent(wheel)) return true;
  for (let node = start; node; node = node.assignedSlot ?? node.parentNode ?? node.host) {
    if (node.nodeType === Node.ELEMENT_NODE && scrolls(node) && move(node)) return true;
  }
  return Boolean(document.scrollingElement) && !locked(document) && move(document.scrollingElement);
};
