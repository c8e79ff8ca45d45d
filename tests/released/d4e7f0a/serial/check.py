def check(answer):
    return len(answer) == 7 and answer.isdigit() and sum(map(int, answer)) == 30
