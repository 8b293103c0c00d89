from hypothesis import HealthCheck, settings

# Seeded, and with no deadline, because the first example may have to compile.
settings.register_profile(
    "boostkit", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("boostkit")
