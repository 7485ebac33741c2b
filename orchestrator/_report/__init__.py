def write_report(analysis):
    return None
