"""Read by `mypy --strict`, never run. An ignore that is not needed fails, so each is a check."""

import pessopt

pessopt.lern("log.csv", corruption=0.1)  # type: ignore[attr-defined]
pessopt.learn("log.csv", corruption=0.1, sparsty=2)  # type: ignore[call-arg]
pessopt.learn("log.csv", corruption="x")  # type: ignore[arg-type]
print(pessopt.learn("log.csv", corruption=0.1).nonsense)  # type: ignore[attr-defined]
pessopt.critic("log.csv", sparsity=2, corruption=0.1, coupling="exakt")  # type: ignore[arg-type]
pessopt.export("critic", "log.csv", sparsity=2, corruption=0.1)  # type: ignore[call-overload]
pessopt.compare("regress", "table.csv", sparsity=2, alpha=0.1)  # type: ignore[call-overload]

objective: float | None = pessopt.regress("table.csv", target="y", sparsity=2).objective
path: str = pessopt.export("critic", "log.csv", sparsity=2, corruption=0.1, out="a.lp").path
