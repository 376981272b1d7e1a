# Draws each figure as a multiple of its target, from the verdicts that tools/bench/run prints last.
#
#   gnuplot -c tools/bench/plot.gp VERDICTS PICTURE.svg
set datafile separator tab
stats ARG1 using 3 nooutput
set terminal svg size 900, 24 * STATS_records + 80 font "sans-serif,13" noenhanced background "white"
set output ARG2
unset key
set border 1
set lmargin at screen 0.53
set rmargin at screen 0.93
set xlabel "Cost over its target: left of the line meets it"
set xrange [0:2]
set xtics 0.5 nomirror
set yrange [STATS_records - 0.4:-0.6]
set ytics scale 0
set grid xtics linecolor "#dddddd"
set arrow from 1, graph 0 to 1, graph 1 nohead front linewidth 2
set style fill solid noborder

# Where the target is none, the cost is the count. A bar ends at 2; the number beside it does not.
cost(bound, figure, target) = target == 0 ? figure : bound eq "at most" ? figure / target : target / figure
shown(multiple) = multiple < 2 ? multiple : 2
colour(verdict) = verdict eq "met" ? 0x4477aa : 0xee7733
plot ARG1 using (0):0:(0):(shown(cost(strcol(4), $3, $5))):($0 - 0.35):($0 + 0.35):(colour(strcol(1))):ytic(trim(strcol(2))) \
        with boxxyerror linecolor rgb variable, \
    "" using (2):0:(sprintf("%.2f", cost(strcol(4), $3, $5))) with labels left offset 0.5, 0
