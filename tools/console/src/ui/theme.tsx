import { Choice } from "./form.js";

const KEY = "bothy.theme";

export function applyTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? "";
}

export function ThemeChoice() {
  const choose = (theme: string) => {
    localStorage.setItem(KEY, theme);
    applyTheme();
  };
  return (
    <Choice
      label="Theme"
      initial={localStorage.getItem(KEY) ?? ""}
      options={{ "": "System", light: "Light", dark: "Dark" }}
      onChange={choose}
    />
  );
}
