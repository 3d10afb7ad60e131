const element = (id) => document.getElementById(id);
let latest;

async function judge(file) {
  if (!file) return;
  latest = file;
  const key = element("key").value.trim();
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  let answer;
  try {
    const url = `v1/moderate${location.search}`; // so that /?profile=NAME tries a profile
    answer = await (await fetch(url, { method: "POST", headers, body: file })).json();
  } catch (error) {
    answer = { action: "error", reason: "no_answer", message: error.message };
  }
  if (file === latest) show(file, answer);
}

function show(file, answer) {
  const failed = answer.action === "error";
  element("key-form").hidden = answer.reason !== "unauthorized";
  element("result").hidden = false;
  element("figure").hidden = true; // until it has loaded, which a video or a PDF never does
  element("place").textContent = failed ? "" : describePlace(answer);
  element("action").textContent = element("action").className = answer.action;
  element("reason").textContent = failed
    ? `${file.name}: ${answer.message} (${answer.reason})`
    : `${file.name}: ${answer.reason}, risk ${answer.risk.toFixed(3)}`;
  element("json").textContent = JSON.stringify(answer, null, 2);
  element("scores").replaceChildren();
  URL.revokeObjectURL(element("picture").src);
  element("picture").removeAttribute("src");
  if (failed) return;

  for (const [name, score] of Object.entries(answer.scores)) addScore(name, score);
  if (answer.intent) addScore("intent (separate score)", answer.intent.score);
  element("veil").checked = answer.action !== "allow";
  element("picture").src = URL.createObjectURL(file);
  drawAttention(answer);
}

function describePlace({ place, timeline }) {
  if (timeline) return `Decided by the frame at ${(place.time_s ?? 0).toFixed(1)} s.`;
  return place.page ? `Decided by page ${place.page}.` : "";
}

function addScore(name, score) {
  const row = element("scores").insertRow();
  row.insertCell().textContent = name;
  row.insertCell().append(Object.assign(document.createElement("progress"), { value: score }));
  row.insertCell().textContent = score.toFixed(3);
}

function drawAttention({ attention, view, views }) {
  const canvas = element("attention");
  canvas.width = canvas.height = attention.length;
  const context = canvas.getContext("2d");
  const most = Math.max(...attention.flat());
  const even = 1 / attention.flat().length;
  attention.forEach((row, y) => row.forEach((weight, x) => {
    // Only what has more than an even share is coloured, so an even map leaves the picture clear.
    context.fillStyle = `rgb(255 90 0 / ${0.7 * Math.max(weight - even, 0) / most})`;
    context.fillRect(x, y, 1, 1);
  }));
  // The map of a window or of one frame would mislead on top of the whole picture.
  element("overlay").checked = view === "whole";
  element("view").textContent =
    `Decided by the view “${view}”, of ${views} judged. ` +
    "Orange marks the parts of that view that raised the risk most (under a model from " +
    "tilegate train, the tiles that it weighted most). It does not say how explicit a part is.";
}

element("picture").onload = () => { element("figure").hidden = false; };
element("file").onchange = (event) => judge(event.target.files[0]);
element("key-form").onsubmit = (event) => { event.preventDefault(); judge(latest); };
document.onpaste = (event) => judge(event.clipboardData.files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => { event.preventDefault(); judge(event.dataTransfer.files[0]); };

const health = await (await fetch("health")).json();
element("health").textContent = health.healthy ? `Model: ${health.model}` : "The server is down.";
