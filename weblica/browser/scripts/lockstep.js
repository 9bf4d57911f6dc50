// Exact mode, in pages and workers: nothing that finishes in real time may reach the page in the middle of a slice.
(setDate) => {
  const binding = globalThis.__weblicaSignal;
  const signal = (what) => binding?.(what);
  const control = {};
  Object.defineProperty(globalThis, "__weblica", { value: control });

  const wrap = (owner, name, make) => {
    if (typeof owner?.[name] === "function") owner[name] = new Proxy(owner[name], { apply: make });
  };

  // performance.now() jitters from process to process, and the date does not. A loop that waits for the clock to move
  // would never end, so the clock gives way when it is read very often.
  const dateNow = Date.now;
  const origin = dateNow();
  let last = origin;
  let reads = 0;
  const now = () => {
    const real = dateNow();
    if (real > last || ++reads > 50000) [last, reads] = [Math.max(real, last + 1), 0];
    return last;
  };
  setDate(now);
  Object.getPrototypeOf(performance).now = () => now() - origin;

  // Input events are dated by the browser's own clock.
  const stamps = new WeakMap();
  Object.defineProperty(Event.prototype, "timeStamp", {
    get() {
      if (!stamps.has(this)) stamps.set(this, now() - origin);
      return stamps.get(this);
    },
  });

  // A request counts as finished when its body has been read, and many pages never read it.
  wrap(globalThis, "fetch", async (fetch, self, values) => {
    const response = await Reflect.apply(fetch, self, values);
    const reader = response.clone().body?.getReader();
    (async () => { while (reader && !(await reader.read()).done); })().catch(() => {});
    return response;
  });

  // Work done on other threads is held until the slice is over, and then given back in the order it was asked for.
  const pendingTasks = [];
  const hold = (start, self, values) => {
    const work = Reflect.apply(start, self, values);
    return new Promise((resolve) => {
      const task = { done: false, release: () => resolve(work) };
      work.then(() => (task.done = true), () => (task.done = true));
      if (pendingTasks.push(task) === 1) signal("pending_tasks");
    });
  };
  const subtle = globalThis.SubtleCrypto?.prototype ?? {};
  const slow = [
    [subtle, ...Object.getOwnPropertyNames(subtle).filter((name) => name !== "constructor")],
    [globalThis.Blob?.prototype, "text", "arrayBuffer", "bytes"],
    [globalThis.WebAssembly, "compile", "instantiate", "compileStreaming", "instantiateStreaming"],
    [globalThis, "createImageBitmap"],
  ];
  for (const [owner, ...names] of slow) for (const name of names) wrap(owner, name, hold);

  // These report by events, which cannot be held. But the clock can wait for them.
  const watch = (...endings) => (start, self, values) => {
    const result = Reflect.apply(start, self, values);
    const task = { done: false, release() {} };
    for (const ending of endings) (result ?? self).addEventListener(ending, () => (task.done = true));
    if (pendingTasks.push(task) === 1) signal("pending_tasks");
    return result;
  };
  wrap(globalThis.IDBFactory?.prototype, "open", watch("success", "error", "blocked"));
  wrap(globalThis.IDBDatabase?.prototype, "transaction", watch("complete", "abort"));
  for (const kind of ["Text", "DataURL", "ArrayBuffer"]) {
    wrap(globalThis.FileReader?.prototype, `readAs${kind}`, watch("loadend"));
  }

  control.tasksDone = () => pendingTasks.every((task) => task.done);
  control.releaseTasks = () => pendingTasks.splice(0).map((task) => task.release()).length;

  if (!globalThis.document) return;

  control.undrawn = true;
  requestAnimationFrame(() => (control.undrawn = false));

  // A frame's own time counts from the document's origin, which may be a moment of real time.
  wrap(globalThis, "requestAnimationFrame", (request, self, [callback]) =>
    Reflect.apply(request, self, [typeof callback === "function" ? () => callback(now() - origin) : callback]));

  // A synchronous request stops the page's thread, so it cannot wait for the end of the slice.
  const blocking = new WeakSet();
  wrap(XMLHttpRequest.prototype, "open", (open, self, values) => {
    values.length > 2 && !values[2] ? blocking.add(self) : blocking.delete(self);
    return Reflect.apply(open, self, values);
  });
  wrap(XMLHttpRequest.prototype, "send", (send, self, values) => {
    if (blocking.has(self)) signal("blocking");
    return Reflect.apply(send, self, values);
  });
  globalThis.Worker = new Proxy(Worker, {
    construct(target, values, kind) {
      const worker = Reflect.construct(target, values, kind);
      signal("worker");
      return worker;
    },
  });
};
