"""From gains to a tree to rules, on the 14 days of Quinlan's "Induction of Decision Trees" (1986).

The outlook gains most, so ID3 asks for it first. Five rules then cover every day, and none needs
the temperature.
"""

import pyarrow as pa

from gputree import ID3Classifier, export, export_text, plot, split_gains

DAYS = """
outlook   temperature  humidity  wind    play
sunny     hot          high      weak    no
sunny     hot          high      strong  no
overcast  hot          high      weak    yes
rainy     mild         high      weak    yes
rainy     cool         normal    weak    yes
rainy     cool         normal    strong  no
overcast  cool         normal    strong  yes
sunny     mild         high      weak    no
sunny     cool         normal    weak    yes
rainy     mild         normal    weak    yes
sunny     mild         normal    strong  yes
overcast  mild         high      strong  yes
overcast  hot          normal    weak    yes
rainy     mild         high      strong  no
"""
names, *days = map(str.split, DAYS.strip().splitlines())
table = pa.table(list(zip(*days, strict=True)), names=names)
X, y = table.drop_columns("play"), table["play"]

gains = split_gains(X, y)
tree = ID3Classifier().fit(X, y)
rules = export.to_rules(tree)
print(gains, export_text(tree), "\n".join(rules), sep="\n\n")
plot.tree(tree).figure.savefig("weather.png", dpi=150)
