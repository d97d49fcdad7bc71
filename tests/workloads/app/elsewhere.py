def go_on(then, chance, depth):
    return then(chance, depth)
