"""Files as a history of events in time order, to replay or to send to the topics."""
