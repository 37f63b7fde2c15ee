"""The English words for the signs of a formula, and for pictures that carry meaning."""

from firstword.pipeline.text.cursor import table
from firstword.pipeline.text.english import symbols

WORDS = symbols.NAMES | table(
    """/ over, ! factorial, : to, ∓ minus or plus, ⇒ implies, ⇔ if and only if, ≡ is equivalent to,
    ∝ is proportional to, ∈ in, ∉ not in, ⊂ is a subset of, ∪ union, ∩ intersect, ∀ for all, ∃ there exists,
    ∂ partial, ∠ angle, △ triangle, ⊥ is perpendicular to, ∥ is parallel to, ∅ the empty set, … and so on, ∣ given,
    ∑ the sum, ∏ the product, ∫ the integral, lim the limit, sin sine, cos cosine, tan tangent, cot cotangent,
    sec secant, csc cosecant, ln natural log, bmod mod, pmod mod, det determinant, gcd GCD, hbar h bar,
    root the root of degree, absolute the absolute value of, quantity the quantity, all all, of of, from from, to to,
    as as, approaches approaches, sub sub, base base, choose choose, bar bar, hat hat, tilde tilde, dot dot,
    yes yes, no no, up up, down down, love love, star star, stars stars, rating {} out of {} stars"""
)
