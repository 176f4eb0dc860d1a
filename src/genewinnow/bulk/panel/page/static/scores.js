// Held-out error against the panel's size, and the Pareto front.
"use strict";
(() => {
  const { sizes, front } = GW.data.scores;
  const { groups, down, up, quiet } = GW.palette;
  if (sizes.length) {
    const series = [...new Set(sizes.map(({ strategy }) => strategy))].flatMap((strategy, index) => {
      const own = sizes.filter((row) => row.strategy === strategy);
      const points = own.map(({ size, rmse, chosen }) => ({
        x: size, y: rmse, name: `${size} genes${chosen ? ", chosen" : ""}`, note: `${strategy}: ${GW.format.number(rmse)}`,
      }));
      const bars = own.map(({ size, rmse, rmse_se: se }) =>
        GW.series.line([{ x: size, y: rmse - se }, { x: size, y: rmse + se }], groups[index]));
      return [{ ...GW.series.line(points, groups[index], 3), label: strategy }, ...bars];
    });
    const ticks = [...new Set(sizes.map(({ size }) => size))].map((size) => [size, String(size)]);
    GW.plot("sizes", {
      series,
      x: { title: "genes in the panel", log: true, ticks, min: ticks[0][0] / 1.2, max: ticks.at(-1)[0] * 1.2 },
      y: { title: "RMSE, with one standard error" },
      labels: series[0].data.filter(({ name }) => name.endsWith("chosen")).map((point) => ({ ...point, ringed: true })),
    });
  }
  if (front.length) {
    const place = (rows) => rows.map((row) => ({ x: row.condition_number, y: row.log10_overlap }));
    GW.plot("front", {
      series: [
        GW.series.dots("chosen by information", place(front.filter(({ chosen }) => chosen)), up, 5),
        GW.series.dots("on the front", place(front), down, 3),
        GW.series.line(place(front), quiet),
      ],
      x: { title: "condition number of the means" },
      y: { title: "log10 mean overlap" },
    });
  }
})();
