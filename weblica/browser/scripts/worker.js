// Exact mode, in a worker: its timers follow page time, and what it posts leaves only when the page's slice is over.
() => {
  const timers = new Map();
  let count = 0;
  const schedule = (repeats) => (callback, delay, ...values) => {
    const wait = Math.max(Number(delay) || 0, repeats ? 1 : 0);
    timers.set(++count, { callback, values, due: Date.now() + wait, every: repeats ? wait : null });
    return count;
  };
  const cancel = (id) => void timers.delete(id);
  Object.assign(globalThis, {
    setTimeout: schedule(false), setInterval: schedule(true), clearTimeout: cancel, clearInterval: cancel,
  });

  const outbox = [];
  const gate = (sender) => {
    const post = sender.postMessage.bind(sender);
    sender.postMessage = (message, options) => {
      const transfer = (Array.isArray(options) ? options : options?.transfer) ?? [];
      const kept = structuredClone({ message, transfer }, { transfer });
      outbox.push(() => post(kept.message, kept.transfer));
    };
  };
  gate(globalThis);
  addEventListener("message", (event) => event.ports.forEach(gate));
  const { close } = globalThis;
  globalThis.close = () => outbox.push(() => close());

  const otherTasks = () => new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(0);
  });

  // Returns whether anything came of it.
  __weblica.catchUp = async () => {
    let tasksReleased = 0;
    for (let round = 0; round < 100; round++) {
      await otherTasks();
      for (let spin = 0; spin < 100000 && !__weblica.tasksDone(); spin++) await otherTasks();
      const released = __weblica.releaseTasks();
      const due = [...timers].filter(([, timer]) => timer.due <= Date.now()).sort((a, b) => a[1].due - b[1].due);
      if (!due.length && !released) break;
      tasksReleased += released;
      for (const [id, timer] of due) {
        if (!timers.has(id)) continue;
        timer.every === null ? timers.delete(id) : (timer.due += timer.every);
        try {
          typeof timer.callback === "function" ? timer.callback(...timer.values) : (0, eval)(timer.callback);
        } catch (error) {
          reportError(error);
        }
        await null;
      }
    }
    return outbox.splice(0).map((send) => send()).length + tasksReleased > 0;
  };
};
