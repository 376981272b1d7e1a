document.querySelector("h1").textContent = "before";
import.meta.hot.accept();
