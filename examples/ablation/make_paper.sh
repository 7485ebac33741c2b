#!/usr/bin/env bash
# From one space to out/paper.pdf. It needs fewsweep, and pdflatex with booktabs. Its arguments go to the sweep.
set -euo pipefail
cd "$(dirname "$0")"

fewsweep sweep --space space.yaml --out out "$@"
fewsweep report out --metric test_acc,test_brier --spread sd --average
fewsweep plot out --x flops --to out/cost.pdf
fewsweep plot out --x lr --to out/rate.pdf
for _ in 1 2; do # the second pass fills in the references
  pdflatex -halt-on-error -interaction batchmode -output-directory out paper.tex
done
