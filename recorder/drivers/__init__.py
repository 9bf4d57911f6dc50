"""Who drives a recording: a flow, a person, another client or an agent."""
