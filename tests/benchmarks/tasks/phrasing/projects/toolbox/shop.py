class ShopCart:
    pass


CART = ShopCart()
