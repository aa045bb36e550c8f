"""An expert's stack, file to file: PCA to 128, faiss IVF, and GraphLearning's Poisson learning."""

import sys

import faiss
import graphlearning
import numpy as np

DIMENSIONS, NEIGHBOURS, PROBES = 128, 10, 8


def main(rows: str, labels: str, out: str) -> None:
    X, given = np.load(rows), np.loadtxt(labels, int, delimiter=",", skiprows=1)
    pca = faiss.PCAMatrix(X.shape[1], DIMENSIONS)
    pca.train(X)
    Z = pca.apply(X)
    faiss.normalize_L2(Z)
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(DIMENSIONS), DIMENSIONS, round(1.5 * len(Z) ** 0.5))
    index.train(Z)
    index.add(Z)
    index.nprobe = PROBES
    squares, ids = index.search(Z, NEIGHBOURS + 1)
    weights = graphlearning.weightmatrix.knn(None, NEIGHBOURS, knn_data=(ids, np.sqrt(squares.clip(1e-12))))
    found = graphlearning.ssl.poisson(weights).fit_predict(given[:, 0], given[:, 1])
    np.savetxt(out, np.column_stack([np.arange(len(found)), found]), "%d", ",", header="id,label", comments="")


if __name__ == "__main__":
    main(*sys.argv[1:])
