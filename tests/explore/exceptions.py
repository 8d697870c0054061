"""The only findings that do not fail a history, each with its reason."""


def stock_engine_met_a_fault(finding, verdict):
    """An engine without the plugin has stock Heat's faults."""
    return 'a fault met stock Heat' in verdict.result.facts and finding.rule > 2


ALL = [stock_engine_met_a_fault]


def excuse(finding, verdict):
    """The name of the exception that a finding falls under, if any."""
    for exception in ALL:
        if exception(finding, verdict):
            return exception.__name__.replace('_', ' ')
    return None
