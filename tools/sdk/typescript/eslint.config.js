import js from "@eslint/js";
import typescript from "typescript-eslint";

// It is run from the repository's root, so that it sees the tests too.
export default typescript.config(
  { ignores: ["**/dist/", "**/generated/"] },
  js.configs.recommended,
  { rules: { "no-undef": "off" } },
  {
    files: ["**/src/**/*.{ts,tsx}"],
    extends: typescript.configs.strictTypeChecked,
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] },
  },
);
