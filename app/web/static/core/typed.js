// What people type, checked before it is sent, so that a mistake is explained in their own words.

const LONGEST_NAME = 64;

const NAME_FAULTS = [
  [(name) => name === "", "is empty"],
  [(name) => [...name].length > LONGEST_NAME, `is longer than ${LONGEST_NAME} characters: shorten it`],
  [(name) => /[/\\]/.test(name), "has a slash: use a hyphen instead"],
  [(name) => name.startsWith("."), "starts with a dot: leave that out"],
  [(name) => /[\0-\x1f\x7f]/.test(name), "has a tab or a line break: use a space instead"],
];

/** The id of a person, a context or a course. */
export function checkName(text) {
  const name = text.trim().normalize();
  const [, fault] = NAME_FAULTS.find(([applies]) => applies(name)) ?? [];
  if (fault) throw new Error(`The name “${name}” ${fault}.`);
  return name;
}

const LARGEST = 1e9;

/** A number input would silently read "0,92" as 92 in a browser that is set to English. */
export function typedNumber(typed, what) {
  const text = typed.trim().replace("−", "-");
  if (/^-?[1-9]\d{0,2},\d{3}$/.test(text)) {
    throw new Error(`Write ${text.replace(",", "")} or ${text.replace(",", ".")}: ${text} could be either.`);
  }
  if (!/^[-+]?\d*[.,]?\d+$/.test(text)) throw new Error(`Enter ${what} as a number alone, without its unit.`);
  const number = Number(text.replace(",", "."));
  if (Math.abs(number) > LARGEST) throw new Error(`${text} is too large for ${what}: check the digits.`);
  return number;
}

/** A metric's value in the declared unit, from what was typed in the shown one. */
export function typedMetric(domain, name, typed) {
  const { label, unit, factor } = domain.metric(name);
  const { minimum, maximum } = domain.metrics[name];
  const value = typedNumber(typed, label) / factor;
  const refuse = (side, limit) =>
    new Error(
      `${`${typed.trim()} ${unit}`.trim()} cannot be right: ${label} is ${side} ` +
        `${domain.exactText(name, limit)}. Check the number and its unit.`,
    );
  if (value < (minimum ?? -Infinity)) throw refuse("at least", minimum);
  if (value > (maximum ?? Infinity)) throw refuse("at most", maximum);
  return value;
}

/** Latitude and longitude in degrees, as a map's "copy coordinates" gives them. */
export function typedPosition(typed, what) {
  const degrees = String.raw`([-+]?\d+(?:\.\d+)?)`;
  const match = typed.replaceAll("−", "-").match(`^[\\s(]*${degrees}\\s*[,; ]\\s*${degrees}[\\s)]*$`);
  const [latitude, longitude] = [match?.[1], match?.[2]].map(Number);
  if (!(Math.abs(latitude) <= 90 && Math.abs(longitude) <= 180)) {
    throw new Error(`Write ${what} as latitude and longitude in degrees, such as 50.4440, 5.9652.`);
  }
  return { latitude, longitude };
}
