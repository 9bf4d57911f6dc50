// Portable mode runs on real time, moved to the day of the recording.
(shift) => {
  const Real = Date;
  const realNow = Real.now;
  const now = () => realNow() + shift;
  globalThis.Date = Real.prototype.constructor = new Proxy(Real, {
    construct: (target, values, kind) => Reflect.construct(target, values.length ? values : [now()], kind),
    apply: () => new Real(now()).toString(),
  });
  Real.now = now;
};
