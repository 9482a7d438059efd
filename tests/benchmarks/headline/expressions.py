"""Contractions of different operands, as other fields write them."""

import numpy as np

# The subscripts, and the sizes of the indices that differ from the one under "".
EXPRESSIONS = {
    "four-index transform": ("pi,qj,ijkl,rk,sl->pqrs", {"": 56}),
    "MTTKRP, first mode": ("ijk,jr,kr->ir", {"": 300, "r": 16}),
    "MTTKRP, middle mode": ("ijk,ir,kr->jr", {"": 300, "r": 16}),
    "MTTKRP, order 4": ("ijkl,ir,jr,kr->lr", {"": 64, "r": 24}),
    "batches of 8 × 8 products": ("bij,bjk,bkl->bil", {"": 8, "b": 100_000}),
    "attention": ("bhqd,bhkd,bhke->bhqe", {"": 512, "b": 8, "h": 8, "d": 64, "e": 64}),
    "DMRG step": ("awc,asb,wvst,bvd->ctd", {"": 400, "w": 5, "v": 5, "s": 2, "t": 2}),
    "Tucker core": ("ijk,ia,jb,kc->abc", {"": 300, "a": 20, "b": 20, "c": 20}),
    "Tucker model": ("abc,ia,jb,kc->ijk", {"": 250, "a": 20, "b": 20, "c": 20}),
    "bilinear forms": ("bi,oij,bj->bo", {"": 64, "b": 4000, "o": 48}),
}


def operands(text, sizes):
    rng = np.random.default_rng(0)
    terms = text.split("->")[0].split(",")
    return [rng.standard_normal([sizes.get(k, sizes[""]) for k in term]) for term in terms]
