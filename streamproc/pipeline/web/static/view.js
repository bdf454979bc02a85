import { labelName } from "./format.js";
import { RateMeter, byId, showCaption, showClusters, showEvents, showTotals } from "./panels.js";
import { Plot } from "./plot.js";

const REFRESH_MS = 1000;

const plot = new Plot(byId("plot"));
const rate = new RateMeter();
let token = sessionStorage.getItem("token");

function showStatus(text) {
  Object.assign(byId("status"), { textContent: text, className: text === "live" ? "live" : "" });
}

function show(frame) {
  const missing = frame.shards - frame.answered;
  showStatus(missing ? `${missing} of ${frame.shards} shards did not answer` : "live");
  showTotals(frame);
  showCaption(frame);
  showClusters(frame, (cluster) => plot.highlight(cluster));
  showEvents(frame);
  rate.show(frame);
  plot.show(frame);
}

async function refresh() {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch("view", { headers, signal: AbortSignal.timeout(30_000) });
  const answer = await response.json();
  byId("login").hidden = response.status !== 401;
  if (response.ok) show(answer);
  else if (response.status === 401) showStatus(token ? "wrong token" : "needs a token");
  else showStatus(answer.error);
}

async function keepRefreshing() {
  try {
    // A hidden tab asks for nothing, so it costs the workers nothing.
    if (!document.hidden) await refresh();
  } catch (error) {
    showStatus("the worker does not answer");
    console.error(error);
  }
  setTimeout(keepRefreshing, REFRESH_MS);
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value;
  sessionStorage.setItem("token", token);
};

byId("plot").onmousemove = ({ offsetX, offsetY }) => {
  const [point, tip] = [plot.pointAt(offsetX, offsetY), byId("tip")];
  tip.hidden = !point;
  if (!point) return;
  tip.textContent = `${point.id} · ${labelName(point.cluster)}`;
  Object.assign(tip.style, { left: `${point.pixel[0]}px`, top: `${point.pixel[1]}px` });
};
byId("plot").onwheel = (event) => {
  event.preventDefault();
  plot.zoom(2 ** (event.deltaY / 300), event.offsetX, event.offsetY);
};
byId("plot").onmouseleave = () => (byId("tip").hidden = true);
byId("clusters").onmouseleave = () => plot.highlight(null);

keepRefreshing();
