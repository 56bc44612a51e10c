
// Gives each score card's risk, from the effects that its inputs carry.
function effectOf(input) {
  const { effect, byValue, ifBlank } = input.dataset;
  if (input.type === "checkbox") return input.checked ? Number(effect) : 0;
  if (input.value === "") return Number(ifBlank);
  return byValue ? Number(byValue.split(" ")[input.valueAsNumber]) : effect * input.valueAsNumber;
}

function sumOfEffects(inputs) {
  return inputs.reduce((sum, input) => sum + effectOf(input), 0);
}

function askFor(input) {
  const kind = input.step === "1" ? "a whole number" : "a number";
  const range = input.max ? ` from ${input.min} to ${input.max}` : input.min ? ` from ${input.min}` : "";
  return `To see the risk, fill in “${input.getAttribute("aria-label")}” with ${kind}${range}.`;
}

function inHundred(risk) {
  if (risk < 0.0005) return "Fewer than 1 in 1,000";
  if (risk >= 0.995) return "More than 99 in 100";
  return risk < 0.015 ? `About ${Math.round(1000 * risk)} in 1,000` : `About ${Math.round(100 * risk)} in 100`;
}

function showRisk(card) {
  const output = card.querySelector("output");
  const inputs = [...card.querySelectorAll("input")];
  const wrong = inputs.find((input) => !input.validity.valid);
  if (wrong) {
    delete output.dataset.risk;
    output.textContent = askFor(wrong);
    return;
  }
  const intercept = Number(card.dataset.intercept) + Number(card.querySelector("select")?.value ?? 0);
  const risk = 1 / (1 + Math.exp(-intercept - sumOfEffects(inputs)));
  const points = sumOfEffects(inputs.filter((input) => !input.dataset.byValue)) / card.dataset.perPoint;
  const figure = document.createElement("strong");
  const total = Number(points.toFixed(1));
  figure.textContent = `Risk ${(100 * risk).toFixed(risk < 0.01 ? 2 : 1)}%`;
  output.dataset.risk = risk;
  output.replaceChildren(
    figure,
    ` with ${total} ${total === 1 ? "point" : "points"}. ${inHundred(risk)} such persons ${card.dataset.outcome}.`,
  );
}

for (const card of document.querySelectorAll(".card[data-intercept]")) {
  card.addEventListener("input", () => {
    card.classList.add("in-use");
    showRisk(card);
  });
  addEventListener("pageshow", () => showRisk(card)); // by then the browser has restored any earlier answers
}
