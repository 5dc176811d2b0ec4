import ast

from geo import shapes
from geo.shapes import parse
from slug import slug

ast.parse("1")
print(slug("A B"), round(parse("1").length() + shapes.parse("1").length()))
