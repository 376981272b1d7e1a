// Stacked bars over time.
import { useEffect, useRef, useState } from "preact/hooks";
import { sum } from "../format.js";

const HEIGHT_PX = 190,
  TOP_PX = 8,
  FOOT_PX = 22,
  LABEL_PX = 110,
  CHAR_PX = 7;

export interface Bar {
  startMs: number;
  endMs: number;
  /** One for each series. */
  values: number[];
}

interface ChartProps {
  title: string;
  series: string[];
  /** In order of time. */
  bars: Bar[];
  startMs: number;
  endMs: number;
  format: (value: number) => string;
  formatTime: (ms: number) => string;
  /** The scale goes at least this high. */
  least?: number;
  onPick?: (bar: Bar) => void;
}

export function Swatch({ index }: { index: number }) {
  return <i class={`swatch series-${index}`} />;
}

export function Chart({ title, series, bars, startMs, endMs, format, formatTime, least, onPick }: ChartProps) {
  const figure = useRef<HTMLDivElement>(null),
    [width, setWidth] = useState(0),
    [chosenMs, setChosenMs] = useState<number>();
  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => {
      setWidth(entry?.contentRect.width ?? 0);
    });
    if (figure.current) observer.observe(figure.current);
    return () => {
      observer.disconnect();
    };
  }, []);
  const top = Math.max(least ?? 0, ...bars.map((bar) => sum(bar.values))) || 1,
    floor = HEIGHT_PX - FOOT_PX;
  const marks = [0, top / 2, top],
    gutter = CHAR_PX * (1 + Math.max(...marks.map((value) => format(value).length)));
  const x = (ms: number) =>
    gutter + Math.max(0, Math.min(1, (ms - startMs) / (endMs - startMs))) * Math.max(0, width - gutter);
  const y = (value: number) => floor - (value / top) * (floor - TOP_PX);
  const at = bars.findIndex((bar) => bar.startMs === chosenMs),
    chosen = bars[at];
  const under = (event: MouseEvent) => {
    const px = event.clientX - (figure.current?.getBoundingClientRect().left ?? 0);
    return bars.find((bar) => x(bar.startMs) <= px && px < x(bar.endMs));
  };
  const press = (event: KeyboardEvent) => {
    const to = { ArrowLeft: at < 0 ? bars.length - 1 : at - 1, ArrowRight: at + 1, Home: 0, End: bars.length - 1 }[
      event.key
    ];
    if (to !== undefined) event.preventDefault();
    if (to !== undefined) setChosenMs((bars[to] ?? chosen)?.startMs);
    if (event.key === "Enter" && chosen) onPick?.(chosen);
  };
  const ticks = Math.max(1, Math.floor((width - gutter) / LABEL_PX));
  const times = Array.from({ length: ticks }, (_, tick) => startMs + ((endMs - startMs) * tick) / ticks);
  const told = (bar: Bar) =>
    series.flatMap((name, each) =>
      series.length === 1
        ? [format(bar.values[each] ?? 0)]
        : bar.values[each]
          ? [`${name} ${format(bar.values[each])}`]
          : [],
    );
  return (
    <figure class="card chart">
      <figcaption>
        <strong>{title}</strong>
        <span class="muted" aria-live="polite">
          {chosen && [formatTime(chosen.startMs), ...told(chosen)].join(" · ")}
        </span>
      </figcaption>
      <div
        ref={figure}
        role="application"
        tabIndex={0}
        class={onPick && chosen ? "picks" : undefined}
        aria-label={`${title}. The arrow keys read the bars${onPick ? ", and Enter zooms into one" : ""}.`}
        onKeyDown={press}
        onMouseMove={(event) => {
          setChosenMs(under(event)?.startMs);
        }}
        onMouseLeave={() => {
          setChosenMs(undefined);
        }}
        onClick={(event) => {
          const bar = under(event);
          if (bar) onPick?.(bar);
        }}
      >
        <svg width="100%" height={HEIGHT_PX} aria-hidden>
          {marks.map((value) => (
            <line key={value} x1={gutter} x2={width} y1={y(value)} y2={y(value)} />
          ))}
          {chosen && (
            <rect class="chosen" x={x(chosen.startMs)} width={x(chosen.endMs) - x(chosen.startMs)} height={floor} />
          )}
          {bars.flatMap((bar) => {
            const left = x(bar.startMs),
              wide = x(bar.endMs) - left,
              gap = wide > 6 ? Math.min(wide / 10, 6) : 0;
            return bar.values.map(
              (value, each) =>
                value > 0 && (
                  <rect
                    key={`${bar.startMs} ${each}`}
                    class={`series-${each}`}
                    x={left + gap}
                    width={wide - 2 * gap}
                    y={y(sum(bar.values.slice(0, each + 1)))}
                    height={floor - y(value)}
                  />
                ),
            );
          })}
          {marks.map((value) => (
            <text key={value} x={gutter - CHAR_PX} y={y(value) + 4} text-anchor="end">
              {format(value)}
            </text>
          ))}
          {times.map((ms) => (
            <text key={ms} x={x(ms)} y={HEIGHT_PX - 5}>
              {formatTime(ms)}
            </text>
          ))}
        </svg>
      </div>
      {series.length > 1 && (
        <div class="row legend">
          {series.map((name, each) => (
            <span key={name}>
              <Swatch index={each} />
              {name}
            </span>
          ))}
        </div>
      )}
    </figure>
  );
}
