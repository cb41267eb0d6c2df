// Draws the charts, and connects them to the zoom buttons, the slow requests and the printer.
const charts = [...document.querySelectorAll(".chart")].map((element) => {
  const spec = JSON.parse(element.firstElementChild.textContent);
  return spec.sessions ? new SessionsChart(element, spec) : new LineChart(element, spec);
});

const timeAxis = charts.find((chart) => chart.spec.timed)?.spec.x;

// showTime zooms to a range, moved to lie within the run.
function showTime(from, to) {
  const length = Math.max(to - from, timeAxis.max / 1e6);
  const start = Math.min(Math.max(from, 0), timeAxis.max - length);
  timeZoom.set(length >= timeAxis.max ? null : [start, start + length]);
}

function connectZoomButtons() {
  const buttons = document.querySelectorAll("[data-zoom]");
  // Each moves the two ends by a share of the range.
  const moves = { earlier: [-0.5, -0.5], later: [0.5, 0.5], in: [0.25, -0.25], out: [-0.5, 0.5], all: [-1e7, 1e7] };
  const current = () => timeZoom.range ?? [0, timeAxis.max];
  for (const button of buttons) {
    button.onclick = () => {
      const [from, to] = current();
      const [left, right] = moves[button.dataset.zoom];
      showTime(from + left * (to - from), to + right * (to - from));
    };
  }
  const show = () => {
    const unit = timeAxis.label.match(/\((.*)\)/)[1];
    document.getElementById("range").textContent = `${current().map(exact.format).join(" to ")} ${unit}`;
    // A button that was really disabled would lose the keyboard's focus.
    buttons.forEach((button) => (button.ariaDisabled = String(!timeZoom.range && button.dataset.zoom !== "in")));
  };
  timeZoom.listeners.push(show);
  show();
}

function followSlowRequest() {
  const slow = document.getElementById(location.hash.slice(1))?.dataset;
  if (!slow?.from) return;
  charts.forEach((chart) => chart.focus({ tree: Number(slow.tree), worker: slow.worker }));
  showTime(Number(slow.from), Number(slow.to));
}

if (timeAxis) {
  connectZoomButtons();
  addEventListener("hashchange", followSlowRequest);
  // A link to the request that is open changes no hash.
  addEventListener("click", ({ target }) => target.hash === location.hash && followSlowRequest());
  followSlowRequest();
}

// Paper has a width of its own, and no chart is told of it.
addEventListener("beforeprint", () => charts.forEach((chart) => {
  const wide = chart.element.closest(".wide");
  chart.resize(wide ? 680 : 325, wide ? chart.height : 190);
}));
addEventListener("afterprint", () => charts.forEach((chart) => chart.resize(chart.element.clientWidth)));
