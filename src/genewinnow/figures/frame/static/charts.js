// Chart.js with the report's look, plus guide lines, point labels and thinning of large clouds.
"use strict";
(() => {
  const FONT = getComputedStyle(document.body).fontFamily;
  const LABEL_OFFSETS = [-7, 7, -19, 19, -31, 31].flatMap((rise) => [[6, rise], [-6, rise]]);
  const REACH = 14; // pixels within which the pointer is on a point
  Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, color: "#5a6675", locale: "en-US" });
  Object.assign(Chart.defaults.font, { family: FONT, size: 11 });

  /** The named point nearest to the pointer, if any is within reach. */
  Chart.Interaction.modes.named = (chart, event) => {
    const { x, y } = Chart.helpers.getRelativePosition(event, chart);
    let [found, least] = [[], REACH];
    for (const meta of chart.getSortedVisibleDatasetMetas()) {
      const points = chart.data.datasets[meta.index].data;
      meta.data.forEach((element, index) => {
        const distance = Math.hypot(element.x - x, element.y - y);
        if (points[index].name !== undefined && distance < least) {
          [found, least] = [[{ element, datasetIndex: meta.index, index }], distance];
        }
      });
    }
    return found;
  };

  function drawGuide({ ctx, chartArea, scales }, guide) {
    const y = scales.y.getPixelForValue(guide.y);
    ctx.strokeStyle = ctx.fillStyle = guide.colour ?? GW.palette.ink;
    ctx.setLineDash([5, 4]);
    ctx.beginPath();
    ctx.moveTo(chartArea.left, y);
    ctx.lineTo(chartArea.right, y);
    ctx.stroke();
    ctx.setLineDash([]);
    const left = chartArea.right - ctx.measureText(guide.name).width - 2;
    write(ctx, guide.name, left, y - chartArea.top < 16 ? y + 9 : y - 8);
  }

  function write(ctx, text, x, y) {
    ctx.save();
    Object.assign(ctx, { strokeStyle: "#ffffffd0", lineWidth: 3, lineJoin: "round" });
    ctx.strokeText(text, x, y);
    ctx.fillText(text, x, y);
    ctx.restore();
  }

  /** Each label takes the nearest free place, in order of importance; one with no room is skipped. */
  function drawLabels({ ctx, chartArea, scales }, points) {
    const boxes = [];
    ctx.strokeStyle = ctx.fillStyle = GW.palette.ink;
    const spots = points.map((point) => ({ point, x: scales.x.getPixelForValue(point.x), y: scales.y.getPixelForValue(point.y) }));
    for (const { point, x, y } of spots) {
      const width = ctx.measureText(point.name).width;
      if (point.ringed) {
        ctx.lineWidth = 1.5;
        ctx.beginPath();
        ctx.arc(x, y, 6.5, 0, 2 * Math.PI);
        ctx.stroke();
      }
      for (const [across, rise] of LABEL_OFFSETS) {
        const gap = across * (point.ringed ? 1.5 : 1);
        const box = { left: x + gap - (gap < 0 ? width : 0), middle: y + rise, width, point };
        const inside = box.left > chartArea.left && box.left + width < chartArea.right && box.middle > 6;
        const collides = (other) => Math.abs(other.middle - box.middle) < 12 &&
          other.left < box.left + width + 3 && box.left < other.left + other.width + 3;
        const covers = (spot) => Math.abs(spot.y - box.middle) < 6 && spot.x > box.left - 2 && spot.x < box.left + width + 2;
        if (!inside || box.middle > chartArea.bottom - 6 || boxes.some(collides) || spots.some(covers)) continue;
        if (Math.abs(rise) > 10) {
          ctx.lineWidth = 0.5;
          ctx.beginPath();
          ctx.moveTo(x, y);
          ctx.lineTo(x + gap, box.middle);
          ctx.stroke();
        }
        write(ctx, point.name, box.left, box.middle);
        boxes.push(box);
        break;
      }
    }
    return boxes;
  }

  const overlay = {
    id: "overlay",
    afterDatasetsDraw(chart) {
      if (!chart.overlay) return;
      chart.ctx.save();
      Object.assign(chart.ctx, { font: `11px ${FONT}`, textBaseline: "middle", textAlign: "left", lineWidth: 1 });
      chart.overlay.paint?.(chart);
      chart.overlay.guides.forEach((guide) => drawGuide(chart, guide));
      chart.overlay.boxes = drawLabels(chart, chart.overlay.labels);
      chart.ctx.restore();
    },
  };

  function pointAt(chart, event, [active]) {
    const label = chart.overlay.boxes.find(
      (box) => event.x >= box.left && event.x <= box.left + box.width && Math.abs(event.y - box.middle) <= 6,
    );
    const onPoint = active && Math.hypot(active.element.x - event.x, active.element.y - event.y) <= 3;
    return label && !onPoint ? label.point : active && chart.data.datasets[active.datasetIndex].data[active.index];
  }

  /** An axis is {title, log?, ticks?: [[value, text]], whole?}, and any of Chart.js's own scale options. */
  function scale({ title, log, ticks, whole, ...rest }) {
    const options = {
      type: log ? "logarithmic" : "linear",
      title: { display: Boolean(title), text: title, font: { size: 12 } },
      grid: { color: "#edf0f3" },
      ticks: { maxTicksLimit: 8, maxRotation: 0, includeBounds: false, precision: whole ? 0 : undefined },
      ...rest,
    };
    if (ticks) {
      options.afterBuildTicks = (axis) => {
        axis.ticks = ticks.filter(([at]) => at >= axis.min && at <= axis.max).map(([value]) => ({ value }));
      };
      const texts = new Map(ticks);
      options.ticks = { autoSkip: false, callback: (value) => texts.get(value) };
    } else if (log) {
      options.afterBuildTicks = (axis) => {
        const powers = axis.ticks.filter(({ value }) => Number(value.toExponential(3).split("e")[0]) === 1);
        if (powers.length > 1) axis.ticks = powers;
      };
      options.ticks.callback = (value) => (value < 1e-3 ? value.toExponential(0) : String(Number(value.toPrecision(3))));
    }
    return options;
  }

  /**
   * Draw series on a canvas, in place of what was there; earlier series lie on top.
   * A point is {x, y, name?, note?}. Named points have a tooltip, and a click gives them to `onPick`.
   * `guides` are horizontal lines {y, name, colour?}, and `labels` are points to name.
   * `paint(chart)` draws on top of the series.
   */
  GW.plot = (id, { series, x, y, guides = [], labels = [], onPick = null, paint = null }) => {
    Chart.getChart(id)?.destroy();
    const datasets = series.filter(({ data }) => data.length);
    const reach = guides.length ? { suggestedMax: 1.08 * Math.max(...guides.map((guide) => guide.y)) } : {};
    const chart = new Chart(GW.byId(id), {
      type: "scatter",
      data: { datasets },
      plugins: [overlay],
      options: {
        devicePixelRatio: Math.max(devicePixelRatio, 2), // sharp on paper too
        interaction: { mode: "named" },
        scales: { x: scale({ offset: false, ...x }), y: scale({ ...reach, ...y }) },
        onClick(event, active) {
          const point = onPick && pointAt(chart, event, active);
          if (point) onPick(point);
        },
        onHover(event, active) {
          if (onPick) chart.canvas.style.cursor = pointAt(chart, event, active) ? "pointer" : "";
        },
        plugins: {
          legend: {
            display: datasets.some(({ label }) => label),
            position: "bottom",
            labels: { usePointStyle: true, boxWidth: 7, boxHeight: 7, filter: ({ text }) => Boolean(text) },
            onClick: null,
          },
          tooltip: {
            displayColors: false,
            callbacks: { title: ([item]) => item.raw.name, label: (item) => item.raw.note ?? "" },
          },
        },
      },
    });
    chart.overlay = { guides, labels, paint, boxes: [] };
    chart.draw();
    return chart;
  };

  /** Name other points of a chart, without laying it out again. */
  GW.relabel = (chart, labels) => {
    chart.overlay.labels = labels;
    chart.draw();
  };

  GW.series = {
    dots: (label, data, colour, radius = 2) => ({
      label, data, backgroundColor: colour, borderWidth: 0, pointRadius: radius, pointHoverRadius: radius + 2,
    }),
    rings: (label, data, colour, radius = 3.5) => ({
      ...GW.series.dots(label, data, "transparent", radius), borderColor: colour, borderWidth: 1,
    }),
    line: (data, colour, radius = 0) => ({
      ...GW.series.dots("", data, colour, radius), showLine: true, borderColor: colour, borderWidth: 1.3,
    }),
    bars: (data, colour) => ({ type: "bar", data, backgroundColor: colour, barPercentage: 0.92, categoryPercentage: 1 }),
  };

  /** Of the rows that would be drawn on the same spot, keep the first. Up to 2,000 are all kept. */
  GW.thin = (rows, x, y, cells = 160) => {
    if (rows.length <= 2000) return rows;
    const [column, line] = [x, y].map((place) => {
      let [low, high] = [Infinity, -Infinity];
      for (const row of rows) {
        const at = place(row);
        if (at < low) low = at;
        if (at > high) high = at;
      }
      return (row) => Math.round(((place(row) - low) / (high - low || 1)) * cells);
    });
    const taken = new Set();
    return rows.filter((row) => {
      const spot = column(row) * (cells + 1) + line(row);
      return !taken.has(spot) && taken.add(spot);
    });
  };
})();
