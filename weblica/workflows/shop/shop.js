// The clock and the random number make every live load of a page look different.
const show = (id, text) => (document.getElementById(id).textContent = text);

const countDown = () => show("countdown", new Date(86_400_000 - (Date.now() % 86_400_000)).toISOString().slice(11, 19));
countDown();
setInterval(countDown, 250);
show("browsing", 12 + Math.floor(Math.random() * 80));

document.getElementById("add")?.addEventListener("click", async ({ target }) => {
  const answer = await fetch("/api/cart/add", { method: "POST", body: new URLSearchParams({ tea: target.value }) });
  if (!answer.ok) return show("added", "That did not work. Please try again.");
  const { tins, name } = await answer.json();
  show("tins", tins);
  show("added", `${name} is in your cart.`);
});
