"""The delay study: which attitude earns most when feedback takes Δt to arrive."""
