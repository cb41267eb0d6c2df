// Draws each .chart from the JSON inside it. uPlot sets labels as text, never as markup.
"use strict";
(() => {
  const palette = ["#2a6fc9", "#e8871e", "#2f9e6e", "#9659c4", "#1ba5b8", "#c9508f", "#8a6d3b", "#7d9a1e"];
  const colourOf = (index) => ({ "-1": "#7b8594", "-2": "#c2352b" })[index] ?? palette[index % palette.length];
  const font = "12px " + getComputedStyle(document.body).fontFamily;
  const exact = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
  const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 4, notation: "compact" });
  const tick = (v) => (v == null ? "" : (Math.abs(v) >= 1e4 ? compact : exact).format(v));
  const value = (_, v) => (v == null ? "-" : exact.format(v));

  const zoomed = (u, min, max) => min > u.data[0][0] || max < u.data[0].at(-1);
  const scale = (spec, isX) => ({
    time: false,
    distr: spec.log ? 3 : 1,
    range: (u, min, max) => {
      if (min == null) return spec.log ? [1, 10] : [0, 1];
      if (spec.log) return [min / 1.3, max * 1.3];
      if (isX) return zoomed(u, min, max) ? [min, max] : [0, spec.max || max * 1.04 || 1];
      return [0, (spec.max || max || 1) * 1.04];
    },
  });

  // Ticks at 1, 2 and 5 of each decade, or at every digit or every decade where that fits better.
  function logSplits(u, index, min, max) {
    const decades = Math.log10(max / min);
    const steps = decades > 3.5 ? [1] : decades > 1 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
    const splits = [];
    for (let power = Math.floor(Math.log10(min)); power <= Math.log10(max); power++) {
      splits.push(...steps.map((step) => step * 10 ** power));
    }
    return splits.filter((v) => v >= min && v <= max);
  }

  const axis = (spec, size) => ({
    label: spec.label, labelFont: font, labelSize: 20, font, size, stroke: "#5b6675",
    grid: { stroke: "#eceff3", width: 1 },
    ticks: { show: false },
    values: (u, splits) => splits.map(tick),
    ...(spec.log && { splits: logSplits, filter: (u, splits) => splits }),
  });

  function series(spec) {
    const colour = colourOf(spec.colour);
    const dot = { show: true, stroke: colour, fill: colour };
    return {
      label: spec.name, stroke: colour, width: 1.6, value,
      // A value between two gaps has no line to show it.
      points: { ...dot, show: false, size: 4, filter: isolated },
      ...{
        dots: { paths: () => null, points: { ...dot, size: 4, width: 0, fill: colour + "99" } },
        dashed: { dash: [6, 4], width: 1.3 },
        marked: { points: { ...dot, size: 7 } },
      }[spec.style],
    };
  }

  function isolated(u, index) {
    const known = u.data[index].flatMap((y, i) => (y === undefined ? [] : [i]));
    const at = (k) => u.data[index][known[k]];
    return known.filter((_, k) => at(k) != null && at(k - 1) == null && at(k + 1) == null);
  }

  function shade(u, bands) {
    const { ctx, bbox } = u;
    const clamp = (x) => Math.min(Math.max(u.valToPos(x, "x", true), bbox.left), bbox.left + bbox.width);
    ctx.save();
    ctx.font = font.replace("12", Math.round(11 * devicePixelRatio));
    ctx.textAlign = "center";
    ctx.textBaseline = "bottom";
    for (const band of bands) {
      const [from, to] = [clamp(band.from), clamp(band.to)];
      ctx.fillStyle = "#64748b1f";
      ctx.fillRect(from, bbox.top, to - from, bbox.height);
      ctx.fillStyle = "#5b6675";
      if (to > from) ctx.fillText(band.name, (from + to) / 2, bbox.top - 2);
    }
    ctx.restore();
  }

  function draw(element) {
    const spec = JSON.parse(element.firstElementChild.textContent);
    const size = () => ({ width: element.clientWidth, height: 236 });
    const scattered = spec.series.some((s) => s.style === "dots");
    const plot = new uPlot({
      ...size(),
      padding: [18, 16, 0, 0],
      scales: { x: scale(spec.x, true), y: scale(spec.y, false) },
      axes: [axis(spec.x, 26), axis(spec.y, 48)],
      series: [{ label: spec.x.label, value }, ...spec.series.map(series)],
      legend: { live: !scattered, markers: { fill: (u, i) => colourOf(spec.series[i - 1].colour), width: 0 } },
      cursor: scattered ? { points: { show: false } } : {},
      hooks: { drawClear: [(u) => shade(u, spec.bands ?? [])] },
    }, uPlot.join(spec.series.map((s) => [s.x, s.y])), element);
    new ResizeObserver(() => plot.width !== element.clientWidth && plot.setSize(size())).observe(element);
  }

  document.querySelectorAll(".chart").forEach(draw);
})();
