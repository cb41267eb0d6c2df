// Draws the charts, and connects them to the zoom buttons, the slow requests and the printer.
const charts = [...document.querySelectorAll(".chart")].map((element) => {
  const spec = JSON.parse(element.firstElementChild.textContent);
  return new (spec.sessions ? SessionsChart : spec.levels ? StepChart : LineChart)(element, spec);
});

const timeAxis = charts.find((chart) => chart.spec.timed)?.spec.x;

function connectZoomButtons() {
  const buttons = document.querySelectorAll("[data-zoom]");
  // Each moves the two ends by a share of the range.
  const moves = { earlier: [-0.5, -0.5], later: [0.5, 0.5], in: [0.25, -0.25], out: [-0.5, 0.5], all: [-1e7, 1e7] };
  const whole = [0, timeAxis.max];
  for (const button of buttons) {
    button.onclick = () => {
      const [from, to] = timeZoom.asked ?? whole;
      const [left, right] = moves[button.dataset.zoom];
      timeZoom.set([from + left * (to - from), to + right * (to - from)]);
    };
  }
  const show = () => {
    const step = timeZoom.range?.some((end) => end % 1 && end < timeAxis.max) || timeAxis.max < 10 ? 0.01 : 1;
    document.getElementById("range").textContent = (timeZoom.range ?? whole).map((end) => clock(end, step, timeAxis)).join(" to ");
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
  timeZoom.set([Number(slow.from), Number(slow.to)]);
}

// The list of slow requests is one stop for Tab, and the arrow keys move within it.
function connectRanking() {
  const links = [...document.querySelectorAll(".ranking a")];
  const makeStop = (stop) => links.forEach((link) => (link.tabIndex = link === stop ? 0 : -1));
  makeStop(links[0]);
  links.forEach((link, i) => {
    link.onfocus = () => makeStop(link);
    link.onkeydown = (event) => {
      const next = { ArrowUp: i - 1, ArrowDown: i + 1, PageUp: i - 10, PageDown: i + 10, Home: 0, End: Infinity }[event.key];
      if (next === undefined) return;
      event.preventDefault();
      links[Math.min(Math.max(next, 0), links.length - 1)].focus();
    };
  });
}

if (timeAxis) {
  connectRanking();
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
