// Each strategy's error in each scenario, with two Monte Carlo standard errors.
"use strict";
GW.data.errors.forEach((scenarios, regime) => {
  const { strategies } = GW.data;
  const series = scenarios.flatMap(({ name, rmse, se }, index) => {
    const colour = GW.palette.groups[index % GW.palette.groups.length];
    const points = rmse.map((x, row) => ({
      x,
      y: row + (0.7 * (index + 0.5)) / scenarios.length - 0.35,
      name: strategies[row],
      note: `${name}: ${GW.format.number(x)} ± ${GW.format.number(se[row])}`,
    }));
    const bars = points.map(({ x, y }, row) => GW.series.line([-2, 2].map((side) => ({ x: x + side * se[row], y })), colour));
    return [GW.series.dots(name, points, colour, 3), ...bars];
  });
  GW.fitRows(`error-${regime}`, 2 * strategies.length, 110);
  GW.plot(`error-${regime}`, {
    series,
    x: { title: "RMSE of the fractions", min: 0 },
    y: { ...GW.namedAxis("", strategies), reverse: true },
  });
});
document.body.dataset.drawn = "";
